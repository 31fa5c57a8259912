"""A feed-forward classifier: the baselines that the papers compare with."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.models.classifier import Classifier, Readout
from pplightning.networks.head import Head
from pplightning.networks.kinds import Features
from pplightning.registry import Spec, build, register


@register("discriminative")
class Discriminative(Classifier):
    """Features, then the head."""

    chunk = 128

    def __init__(self, inputs: Spec, classes: Sequence[Any], features: Spec, head: Spec) -> None:
        super().__init__(inputs, classes)
        self.features = build(features, Features, shape=self.inputs.shape)
        self.head = Head(self.features.width, len(classes), **head)

    def forward(self, values: Tensor) -> Tensor:
        return self.head(self.features(values))

    def read(self, observed: Observation) -> Readout:
        if observed.mask is not None:
            raise InputError("A feed-forward classifier cannot use a mask.")
        return Readout(self.calibration.sharpened(self(observed.values).softmax(1)))
