"""Training the predictive image classifier: first without labels, then its head."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pplightning import ranks
from pplightning.data.batches import Batches, as_float
from pplightning.data.dreams import dreamt
from pplightning.data.module import Data
from pplightning.errors import InputError, require_count, require_share
from pplightning.inference.filters import levelled
from pplightning.methods.predictive.classifier import FirstStage, PredictiveReadout
from pplightning.methods.predictive.field import FIELD_INFERENCE
from pplightning.methods.predictive.worlds import Scenes, sample_of
from pplightning.methods.thesis.training import negative_elbo
from pplightning.methods.thesis.vae import Autoencoder
from pplightning.models.stored import Stored
from pplightning.networks.backbone import Backbone
from pplightning.registry import Spec, construct, register
from pplightning.training.batches import all_examples, seeded
from pplightning.training.module import Classes, Losses, Shape, TrainedModel, classification

T = TypeVar("T")

_PATCHES = 6  # of each image, in a step
_VIEWS, _VIEWS_EACH = 1500, 10  # that a costly reader gets of a small data set, and of each image


@register("label_free")
class Perception(TrainedModel):
    """Trains the dictionary of `units` atoms, and the `world` that images are restored under.

    It needs no labels. The world is that of natural scenes, unless another is named.
    """

    predictor: FirstStage

    def __init__(
        self,
        shape: Shape = (3, 32, 32),
        units: int = 254,
        sparsity: float = 0.4,
        world: Spec | None = None,
        optimizer: Spec | None = None,
    ) -> None:
        spec = {"part": "perception", "inputs": shape, "units": units, "sparsity": sparsity}
        world = world or {"part": "natural_scenes"}
        super().__init__(spec | {"world": world}, optimizer or {"rate": 0.003})
        self.save_hyperparameters()

    def on_train_start(self) -> None:
        loader: Any = self.trainer.train_dataloader
        images = loader.x if isinstance(loader, Batches) else all_examples(loader)[0]
        self._clean = levelled(as_float(sample_of(images))).to(self.device)
        self.check(self._clean, self._clean[:0])
        self.predictor.dictionary.fit_whitener(self._clean)

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        images, dictionary = levelled(x), self.predictor.dictionary
        patches = dictionary.cut(images)
        rows, columns = (torch.randint(side, (_PATCHES,)) for side in patches.shape[1:3])
        white = dictionary.whiten(dictionary.normalise(patches[:, rows, columns].flatten(2))[0])
        energy = dictionary.free_energy(white.float(), dictionary.encode(white)).mean()
        terms = {"loss": energy, "patches": energy}
        if isinstance(vae := self.predictor.world.generator, Autoencoder):
            terms |= negative_elbo(vae, images, *vae.posterior(images))
            terms["loss"] = terms["loss"] + energy
        return Losses(terms)

    def close_epoch(self) -> dict[str, float]:
        with torch.no_grad():
            self.predictor.world.settle(self._clean)
        return super().close_epoch()


@dataclass(frozen=True)
class Dreams:
    """The shares of each batch that get random damage: `restored` by inference, or `raw`."""

    restored: float = 0.0
    raw: float = 0.0
    strength: float = 1.0

    def __post_init__(self) -> None:
        for name, share in ("restored", self.restored), ("raw", self.raw):
            require_share(f"model.dreams.{name}", share)
        if self.restored + self.raw > 1 or not self.strength >= 0:
            raise InputError("model.dreams has shares that sum to 1 at most, and a strength ≥ 0.")


@register("predictive")
class Predictive(TrainedModel):
    """Trains a `reader` and a head on a frozen `perception`, with clean images and `dreams`.

    With `mirrored`, the trained model also reads each image's mirror image. `untrained` draws the
    dictionary anew, as a control. A run with a frozen backbone reads `views` versions of its
    training images once, and trains the head on those. `weights` is a file for that backbone.
    """

    predictor: PredictiveReadout

    def __init__(
        self,
        perception: Perception | Stored | Spec,
        classes: Classes = 10,
        reader: Spec | None = None,
        head: Spec | None = None,
        inference: Spec | None = None,
        dreams: Spec | None = None,
        optimizer: Spec | None = None,
        label_smoothing: float = 0.1,
        mirrored: bool = False,
        sharpness: float = 1.0,
        untrained: bool = False,
        views: int | None = None,
        weights: str | None = None,
    ) -> None:
        # A checkpoint gives the first stage and the backbone as specs, and the weights afterwards.
        first = None if isinstance(perception, dict) else _first_stage(perception)
        reader, backbone = reader or {"part": "pooled_code"}, None
        if reader.get("part") == "dinov2" and "backbone" not in reader:
            reader = reader | {"backbone": (backbone := Backbone.pretrained(weights)).spec}
        if inference is None and first is not None and not isinstance(first.world, Scenes):
            raise InputError("This world needs an inference, such as conf/inference/robust.yaml.")
        spec = {
            "part": "predictive_readout",
            "perception": perception if first is None else first.spec,
            "classes": classes,
            "reader": reader,
            "head": {"dropout": 0.2} if head is None else head,
            "inference": inference or FIELD_INFERENCE,
            "mirrored": mirrored,
            "sharpness": sharpness,
        }
        super().__init__(spec, optimizer or {"weight_decay": 0.1})
        self.save_hyperparameters(ignore="perception")
        self.hparams.update({"perception": spec["perception"], "reader": reader})
        if first is not None:
            drawn = ("dictionary.encoder", "dictionary.directions") if untrained else ()
            learnt = {k: v for k, v in first.state_dict().items() if not k.startswith(drawn)}
            self.predictor.perception.load_state_dict(learnt, strict=not untrained)
        if backbone is not None:
            self.predictor.reader.backbone = backbone
        self.predictor.perception.requires_grad_(False).eval()
        if views is not None:
            require_count("model.views", views)
        self.dreams = construct(Dreams, {"restored": 0.5} if dreams is None else dreams)
        self.label_smoothing, self.views = label_smoothing, views
        # Not a submodule, or each checkpoint would hold the world twice.
        self._restore = self.predictor.restoration().forward if self.dreams.restored else None

    @classmethod
    def for_data(cls, data: Data, **settings: Any) -> Self:
        """A run gives the first stage as `source`."""
        first = _first_stage(settings.pop("source", None))
        if first.spec["inputs"] != data.inputs:
            raise InputError("features= needs a predictive run on images of this data's shape.")
        if "reader" not in settings:  # the config of a run of format 1
            settings |= {"mirrored": data.flip, "dreams": {}}
        return super().for_data(data, perception=first, **settings)

    def for_run(self, data: Data) -> Data:
        """A costly reader reads a fixed set of clean images and dreams, each of them once."""
        if not self.predictor.reader.costly:
            return data
        count = len(data.train)
        views = self.views or max(count, min(_VIEWS_EACH * count, _VIEWS))
        with seeded(self.seed, self.device):
            chosen = torch.randperm(count)[torch.arange(views) % count].numpy()
            chunks = _shown(np.array_split(chosen, 1 + views // 256), "dreaming")
            images = [self._view(data, rows) for rows in chunks]
        twin = data.encoded(self._features)
        twin.train = replace(data.train[chosen], x=np.concatenate(images))
        twin.flip, twin.shift = False, 0
        return twin

    def _view(self, data: Data, rows: np.ndarray) -> np.ndarray:
        """Those training images, some mirrored and some dreamt, as raw images again."""
        x = as_float(data.tensors(data.train[rows])[0])
        x = x.flip(3).where(data.flip & (torch.rand(len(x), 1, 1, 1) < 0.5), x)
        return (255 * self.dreaming(x)).round().byte().permute(0, 2, 3, 1).numpy()

    def _features(self, images: Tensor) -> Tensor:
        chunks = _shown([x for x in images.split(64) if len(x)], f"reading {len(images):,} images")
        with self.predictor.evaluating():
            parts = [self.predictor.features(as_float(x)) for x in chunks]
        return torch.cat(parts) if parts else images.new_zeros(0, self.predictor.reader.width)

    def check(self, x: Tensor, y: Tensor) -> None:
        if x.shape[1:] != (self.predictor.reader.width,):
            super().check(x, y)

    def dreaming(self, x: Tensor) -> Tensor:
        """A batch, in which some images are dreams."""
        shares, x, rows = self.dreams, x.clone(), torch.randperm(len(x)).to(x.device)
        chance = float(torch.rand(()))  # rounds the counts, so that small shares still count
        restored = int(shares.restored * len(x) + chance)
        damaged = int((shares.restored + shares.raw) * len(x) + chance)
        if damaged:
            x[rows[:damaged]] = dreamt(x[rows[:damaged]], shares.strength)
        if restored and self._restore:
            x[rows[:restored]] = self._restore(x[rows[:restored]])
        return x

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(as_float(x))

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        if not len(x):
            return classification(x.new_zeros(0, len(self.predictor.classes)), y)
        if x.ndim == 4:  # and not features from `for_run`
            x = self.predictor.features(self.dreaming(x) if self.training else x)
        logits = self.predictor.head(self.predictor.standardise(x))
        return classification(logits, y, self.label_smoothing)


def _shown(chunks: Sequence[T], doing: str) -> Iterable[T]:
    """With a progress bar, for the minutes that a costly reader needs before the first epoch."""
    from rich.progress import track

    return track(chunks, doing, refresh_per_second=4, disable=ranks.rank() > 0 or not chunks)


def _first_stage(model: object) -> FirstStage:
    """The first stage in a module, a stored first stage or a stored predictive classifier."""
    found = model.predictor if isinstance(model, TrainedModel) else model
    first = found.perception if isinstance(found, PredictiveReadout) else found
    if not isinstance(first, FirstStage):
        raise InputError("features= needs a Perception, or a predictive run.")
    return first
