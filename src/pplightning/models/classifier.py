"""What every trained classifier offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Belief, Observation
from pplightning.inference.belief import gathered
from pplightning.models.calibration import Calibration, fitted_sharpness
from pplightning.models.labels import check_labels, class_numbers, label_array
from pplightning.models.stored import Stored
from pplightning.registry import Spec


@dataclass(frozen=True)
class Readout:
    """A classifier's answers. Only a generative model gives more than the probabilities."""

    probabilities: Tensor  # (sample, class)
    free_energy: Tensor | None = None  # (sample,): that of the best explanation
    unknown_score: Tensor | None = None  # (sample,): how unlike every class it is
    unknown: Tensor | None = None  # (sample,): whether that is past the model's threshold


def require_finite(readout: Readout) -> Readout:
    for bad in readout.probabilities.isnan().any(1).nonzero()[:1]:
        raise InputError(f"The model's output for sample {int(bad)} is not finite.")
    return readout


class Classifier(Stored, ABC):
    """Takes raw input, as NumPy arrays or tensors, and names its class."""

    def __init__(self, inputs: Spec, classes: Sequence[Any]) -> None:
        super().__init__(inputs)
        self.classes = label_array(classes)

    @abstractmethod
    def read(self, observed: Observation) -> Readout:
        """Classify one preprocessed chunk."""

    def predict(self, x: Any) -> np.ndarray:
        """The most probable label of each sample."""
        return self.classes[self.predict_proba(x).argmax(1)]

    def predict_proba(self, x: Any) -> np.ndarray:
        """(sample, class), in the order of `classes`."""
        return self.classify(x).probabilities.numpy()

    def classify(self, x: Any, mask: Any = None) -> Readout:
        """Class probabilities and, from a generative model, the free energy and unknown score."""
        return self._by_chunks(self.read, x, mask)

    def _by_chunks(self, read: Callable[[Observation], Readout], x: Any, mask: Any) -> Readout:
        with self.evaluating():
            return require_finite(gathered(map(read, self.observe(x, mask))))

    def explain(self, x: Any, mask: Any = None, trace: bool = False) -> Belief:
        raise InputError(f"A {self.spec['part']} model is not generative, so it cannot explain.")

    def calibrate(self, x: Any, y: Any) -> Self:
        """Fit the confidence, and the limit for unknown inputs, on samples it did not train on."""
        readout = self.classify(x)
        targets = torch.from_numpy(class_numbers(check_labels(y, len(x)), self.classes))
        if not (known := targets >= 0).any():
            raise InputError("None of the labels to calibrate on is one of the model's classes.")
        more = fitted_sharpness(readout.probabilities[known], targets[known])
        scores = readout.unknown_score
        threshold = None if scores is None else self.threshold_for(scores[known])
        self.calibration = Calibration(self.calibration.sharpness * more, threshold)
        return self

    def threshold_for(self, scores: Tensor) -> float:
        """The threshold of the unknown score, given the scores of inputs of known classes.

        It lies halfway from their 95th percentile up to 1, which is the score of an input that the
        model explains no better than a constant does.
        """
        usual = scores.quantile(0.95).item()
        return max(usual, (usual + 1) / 2)
