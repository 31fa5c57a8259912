"""Training features and head together on labels."""

import torch
from torch import Tensor

from pplightning.data.module import Data
from pplightning.models.base import Losses, TrainedModel, classification
from pplightning.predictors import storage
from pplightning.predictors.discriminative import Discriminative
from pplightning.registry import Spec, register


@register("supervised")
class Supervised(TrainedModel):
    """The VAE's encoder, VGG16 or the forward LSTM, according to `features`."""

    predictor: Discriminative

    def __init__(
        self,
        data: Data,
        features: Spec,
        head: Spec,
        optimizer: Spec,
        label_smoothing: float = 0.0,
        input_noise: float = 0.0,
    ) -> None:
        spec = {
            "part": "discriminative",
            "inputs": data.inputs,
            "classes": data.classes.tolist(),
            "features": features,
            "head": head,
        }
        super().__init__(storage.create(spec, Discriminative), data, optimizer)
        self.label_smoothing, self.input_noise = label_smoothing, input_noise

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        if self.training and self.input_noise:
            x = x + self.input_noise * torch.randn_like(x)
        return classification(self.predictor(x), y, self.label_smoothing)
