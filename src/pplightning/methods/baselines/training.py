"""Training features and head together on labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.data.batches import as_float
from pplightning.data.dreams import dreamt
from pplightning.data.module import Data
from pplightning.errors import InputError, require_share
from pplightning.methods.baselines.discriminative import Discriminative
from pplightning.methods.baselines.nearest import NearestExemplar
from pplightning.models import storage
from pplightning.registry import Spec, register
from pplightning.training.module import (
    Classes,
    DirectModel,
    Losses,
    Shape,
    TrainedModel,
    classification,
)


def scale_at(scales: Sequence[float], epoch: int, epochs: int) -> float:
    """Each scale has an equal share of the epochs, and the last epoch always has the last."""
    return scales[math.ceil((epoch + 1) * len(scales) / epochs) - 1]


@register("supervised")
class Supervised(TrainedModel):
    """The VAE's encoder, VGG16 or the forward LSTM, according to `features`.

    `scales` shrink VGG16's training images in turn. Early epochs learn nearly as much from small
    images, at a fraction of the cost. `dreams` is the share of the training images that get random
    damage, as the predictive classifier's do.
    """

    predictor: Discriminative

    def __init__(
        self,
        shape: Shape,
        classes: Classes,
        features: Spec,
        head: Spec,
        optimizer: Spec | None = None,
        label_smoothing: float = 0.0,
        input_noise: float = 0.0,
        scales: Sequence[float] = (1,),
        dreams: float = 0.0,
        dream_strength: float = 1.0,
    ) -> None:
        spec = {
            "part": "discriminative",
            "inputs": shape,
            "classes": classes,
            "features": features,
            "head": head,
        }
        super().__init__(spec, optimizer)
        self.save_hyperparameters()
        self.label_smoothing, self.input_noise = label_smoothing, input_noise
        require_share("model.dreams", dreams)
        self.dreams, self.dream_strength = dreams, dream_strength
        if not (isinstance(scales, Sequence) and scales and all(0.1 < s <= 1 for s in scales)):
            raise InputError(f"model.scales lists shares of the size, as [0.5,1], not {scales!r}.")
        self.scales, self.shrinks = scales, min(scales) < 1
        if self.shrinks and features["part"] != "vgg16":
            raise InputError("Only VGG16 can train on shrunken images. Set model.scales=[1].")

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(as_float(x))

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        if self.training and (count := round(self.dreams * len(x))):
            if x.ndim != 4:
                raise InputError("model.dreams needs a model that trains on images.")
            x = torch.cat([dreamt(x[:count], self.dream_strength), x[count:]])
        if self.training and self.shrinks:
            epochs = self.trainer.max_epochs or 0
            if epochs < 1 or self.open_ended:
                raise InputError("scales share out the epochs, so the Trainer needs max_epochs.")
            scale = scale_at(self.scales, self.current_epoch, epochs)
            x = functional.interpolate(x, scale_factor=scale, mode="bilinear", antialias=True)
        if self.training and self.input_noise:
            x = x + self.input_noise * torch.randn_like(x)
        return classification(self.predictor(x), y, self.label_smoothing)


class VGG16(Supervised):
    """VGG16 with batch norm, and the thesis's head, on images of `shape`."""

    def __init__(
        self,
        shape: Shape = (3, 32, 32),
        classes: Classes = 10,
        head: Spec | None = None,
        optimizer: Spec | None = None,
        label_smoothing: float = 0.1,
        scales: Sequence[float] = (1,),
    ) -> None:
        super().__init__(
            shape,
            classes,
            {"part": "vgg16"},
            {"dropout": 0.1} if head is None else head,
            optimizer or {"rate": 0.001, "weight_decay": 0.1, "warmup": 0.25},
            label_smoothing,
            scales=scales,
        )


@register("nearest")
class Nearest(DirectModel):
    def __init__(self, data: Data, distance: str) -> None:
        super().__init__()
        spec = {
            "part": "nearest_exemplar",
            "inputs": data.inputs,
            "classes": data.classes.tolist(),
            "size": len(data.train),
            "distance": distance,
        }
        self.predictor = model = storage.create(spec, NearestExemplar)
        x, model.owners = data.tensors(data.train)
        model.exemplars = as_float(x)
