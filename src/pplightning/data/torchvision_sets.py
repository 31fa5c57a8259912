"""torchvision's classification sets, by name."""

import inspect
from functools import cached_property
from http.client import HTTPException
from typing import Any

import numpy as np

from pplightning.data.download import downloading
from pplightning.data.module import Data
from pplightning.data.selection import held_out
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.images import ImageInputs
from pplightning.registry import Spec, register

# For each set: the argument that chooses its part, and its values for training and for testing. A
# set with None comes in one part.
_FLAG, _SPLIT = ("train", True, False), ("split", "train", "test")
_PARTS: dict[str, tuple[str, Any, Any] | None] = {
    **dict.fromkeys(["CIFAR10", "CIFAR100", "EMNIST", "FashionMNIST", "KMNIST"], _FLAG),
    **dict.fromkeys(["MNIST", "QMNIST", "USPS"], _FLAG),
    **dict.fromkeys(["Country211", "DTD", "Flowers102", "Food101", "GTSRB", "PCAM"], _SPLIT),
    **dict.fromkeys(["RenderedSST2", "STL10", "SVHN", "StanfordCars"], _SPLIT),
    **dict.fromkeys(["FGVCAircraft", "OxfordIIITPet"], ("split", "trainval", "test")),
    "Imagenette": ("split", "train", "val"),
    **dict.fromkeys(["Caltech101", "Caltech256", "EuroSAT", "Omniglot", "SEMEION", "SUN397"]),
}
_LARGEST_SIDE, _MOST_BYTES = 64, 16 * 2**30
_TEST_SHARE = 0.2


@register("torchvision")
class Torchvision(Data):
    """The class `name` of `torchvision.datasets`, which also gets the arguments in `options`.

    Images are brought to `size` × `size` pixels: by default the first one's shorter side, up to 64.
    A set that comes in one part has a fixed fifth held out as its test split. With `rows`, images
    are grey sequences of their rows.
    """

    name: str
    val_share = 0.1

    def __init__(
        self,
        name: str,
        size: int | None = None,
        options: Spec | None = None,
        rows: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        known = {key.lower(): key for key in sorted(_PARTS)}
        if name.lower() not in known:
            raise InputError(f"data.name is one of {', '.join(known.values())}, not {name!r}.")
        if size is not None:
            require_count("data.size", size, least=8)
        self.name, self.size = known[name.lower()], size
        self.options, self.rows = options or {}, rows

    def prepare_data(self) -> None:
        _ = self._sets

    @cached_property
    def _sets(self) -> list[Any]:
        if (parts := _PARTS[self.name]) is None:
            return [self._open({})]
        key, *values = parts
        return [self._open({key: value}) for value in values]

    def _open(self, part: Spec) -> Any:
        from torchvision import datasets

        source, arguments = getattr(datasets, self.name), self.options | part
        try:
            inspect.signature(source).bind(self.root, **arguments)
            try:
                return source(self.root, download=False, **arguments)
            except (RuntimeError, OSError):  # it is not there yet
                with downloading(self.root):
                    return source(self.root, download=True, **arguments)
        except TypeError as error:
            raise InputError(f"Wrong data.options for {self.name}: {error}.") from None
        except (RuntimeError, OSError, ValueError, ImportError, HTTPException) as error:
            raise InputError(f"Cannot open {self.name} in {self.root}: {error}") from None

    @cached_property
    def _side(self) -> int:
        return self.size or min(*self._sets[0][0][0].size, _LARGEST_SIDE)

    def _read(self, dataset: Any) -> Split:
        from torchvision.transforms.v2.functional import resize

        side = self._side
        if len(dataset) * side * side * 3 > _MOST_BYTES:
            raise InputError(
                f"{self.name} takes over 16 GB at data.size={side}. Set a smaller one."
            )
        images, numbers = [], []
        for index in range(len(dataset)):
            image, number = dataset[index]
            if image.size != (side, side):
                image = resize(image, [side, side])
            images.append(np.atleast_3d(image if image.mode == "L" else image.convert("RGB")))
            numbers.append(int(number))
        channels = max(image.shape[2] for image in images)
        x = np.stack([np.broadcast_to(image, (side, side, channels)) for image in images])
        return Split.numbered(x, _named(np.array(numbers), dataset))

    @cached_property
    def _halves(self) -> tuple[Split, Split]:
        whole = self._read(self._sets[0])
        held = held_out(whole, _TEST_SHARE)
        return whole[np.flatnonzero(~held)], whole[np.flatnonzero(held)]

    def read_train(self) -> Split:
        return self._read(self._sets[0]) if _PARTS[self.name] else self._halves[0]

    def read_test(self) -> Split:
        return self._read(self._sets[1]) if _PARTS[self.name] else self._halves[1]

    @cached_property
    def inputs(self) -> Spec:
        if self.rows:
            return {"part": "row_inputs", "shape": [1, self._side, self._side]}
        return ImageInputs.fitted(self.train.x, self._side)


def _named(numbers: np.ndarray, dataset: Any) -> np.ndarray:
    """The classes' names, where the set has them. Digits stay numbers."""
    names = [one if isinstance(one, str) else one[0] for one in getattr(dataset, "classes", [])]
    if len(set(names)) <= numbers.max() or names[0] == "0 - zero":
        return numbers
    return np.array(names)[numbers]
