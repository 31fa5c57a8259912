"""The user's own sequences and images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pplightning.data import readers
from pplightning.data.module import Data
from pplightning.data.readers.arrays import holds_images, read_arrays
from pplightning.data.readers.image_files import KEPT_SIDE, image_size
from pplightning.data.readers.images import IMAGES
from pplightning.data.readers.options import Options, listed
from pplightning.data.readers.paths import Paths, find, scored_split, splits
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.images import ImageInputs, at_most
from pplightning.inputs.sequences import SequenceInputs
from pplightning.inputs.symbols import SymbolInputs, are_symbols
from pplightning.registry import Spec, register

# The least side of an image in pixels, and the largest that is chosen without data.size.
_SMALLEST, _SUITABLE = 8, 64


@register("files")
class Files(Data):
    """The user's images or sequences: `train` names the examples, and `test` any more to score.

    Images are brought to `size` × `size` pixels, and None chooses a size that suits them. With
    `pages`, an image of a mark on plain paper is kept larger, for a model that crops the mark
    itself. With `labelled` off, the examples need no labels. docs/files.md has the other settings.
    """

    def __init__(
        self,
        train: Paths,
        test: Paths | None = None,
        size: int | None = None,
        labelled: bool = True,
        pages: bool = False,
        time: str | int | bool | None = None,
        channels: str | int | Sequence[str | int] | None = None,
        label: str | int | bool | None = None,
        id: str | int | bool | Sequence[str | int] | None = None,
        steps: int | str | None = None,
        background: str | int | Sequence[str | int] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if train is None:
            raise InputError("data.train names the files to train on, and cannot be null.")
        if size is not None:
            require_count("data.size", size, least=_SMALLEST)
            if size > KEPT_SIDE:
                raise InputError(f"data.size={size} is over the limit of {KEPT_SIDE} pixels.")
        self.train_path, self.test_path = train, test
        self.asked_size, self.labelled, self.pages = size, labelled, pages
        quiet = [] if background is None else [str(name) for name in listed(background)]
        self.options = Options(time, channels, label, id, steps, quiet, labelled=labelled)
        self.names: list[str] | None = None  # the channels to read, where a model has fixed them

    @cached_property
    def _splits(self) -> dict[str, Any]:
        return splits(self.train_path)

    @property
    def _examples(self) -> Paths:
        paths: Paths = self._splits.get("train", self.train_path)
        return paths

    @cached_property
    def kind(self) -> str:
        """Whether the files hold "images" or "sequences"."""
        listing = find(self._examples)
        arrays = listing.format == "arrays" and holds_images(listing.paths[0])
        return "images" if arrays or listing.format == "images" else "sequences"

    @cached_property
    def _own_size(self) -> tuple[int, int]:
        """The usual width and height of the training images."""
        listing = find(self._examples, IMAGES)
        if listing.format == "arrays":
            shape = read_arrays(listing.paths[0])[0].shape
            shape = shape[1:] if len(shape) > 2 and shape[2] > 4 else shape
            return (shape[1], shape[0]) if len(shape) > 1 else (_SMALLEST, _SMALLEST)
        sizes = [image_size(path) for path in listing.paths[:: len(listing.paths) // 100 + 1]]
        return sorted(sizes, key=max)[len(sizes) // 2]

    @cached_property
    def size(self) -> int:
        """The side of an image as a model sees it."""
        return self.asked_size or min(max(*self._own_size, _SMALLEST), _SUITABLE)

    def sized(self, image: np.ndarray) -> np.ndarray:
        """Reduce an image (height, width, 1 to 4 channels) to the uint8 array that is kept."""
        inputs = SymbolInputs([3, self.size, self.size])
        if self.pages and are_symbols([at_most(inputs.pixels(image[None]), 256)]):
            return inputs.kept(image)
        return ImageInputs(inputs.shape).kept(image)

    def _size_note(self) -> str:
        return f"They are brought to {self.size} × {self.size} (data.size={self.size})."

    def read(self, paths: Paths) -> Split:
        """Read more files in the way of the training files, and so with the same channels."""
        if self.kind == "images":
            if self.options.background:
                raise InputError("data.background is for sequences, and these are images.")
            return readers.read_images(paths, self.sized, self.options)
        width = len(self.names) if self.names else None
        options = replace(self.options, names=self.names, width=width)
        split = readers.read_sequences(paths, options)
        self.names = self.names or split.channels
        return split

    def read_train(self) -> Split:
        split, notes = self.read(self._examples), []
        if self.kind == "images":
            width, height = self._own_size
            notes.append(
                f"A typical one has {width} × {height} pixels. {self._size_note()}".strip()
            )
        for name, path in self._splits.items():
            if name != "train" and path != self._tests:
                notes.append(f"Left out {path}, since {self._tests} is the test split.")
        split = replace(split, notes=split.notes + notes)
        if not self.labelled:
            return split
        if split.labels is None:
            raise InputError(
                f"{', '.join(map(str, listed(self._examples)))} has no labels. They go in the "
                "names of one sub-folder a class, in files' names such as circle.1.csv, in an "
                ".npz's array `y`, or in a column `label`. Another column is named with "
                "data.label=NAME, or by its place, as in data.label=1."
                + "".join(f" {note}" for note in split.notes if note.startswith("Left out the col"))
            )
        for blank in np.flatnonzero(split.labels.astype(str) == "")[:1]:
            raise InputError(f"{self.train_path}: {split.ids[blank]} has no label.")
        return split

    @property
    def _tests(self) -> Paths | None:
        if self.test_path is None:
            return scored_split(self._splits)
        return scored_split(splits(self.test_path)) or self.test_path

    def read_test(self) -> Split | None:
        if (paths := self._tests) is None:
            return None
        if self.names is None and self.kind == "sequences":
            # Reading the training files settles the channels.
            _ = self.train
        return self.read(paths)

    @cached_property
    def inputs(self) -> Spec:
        if self.kind == "images":
            return ImageInputs.fitted(self.train.x, self.size)
        return SequenceInputs.fitted(self.train.x, names=self.train.channels)


@register("sequences")
class Sequences(Files):
    """Files that are read as sequences, also where an array could be images."""

    kind = "sequences"


@register("images")
class Images(Files):
    """Files that are read as images, also where an array could be sequences."""

    kind = "images"
