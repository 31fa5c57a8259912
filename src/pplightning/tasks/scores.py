"""Scores of class probabilities, which are given as (sample, class)."""

from functools import cache
from types import ModuleType

import numpy as np
import torch

from pplightning.importing import without_collecting


@cache
def _torchmetrics() -> ModuleType:
    """It takes over a second to import, which a command that scores nothing should not pay."""
    with without_collecting():
        from torchmetrics.functional import classification
    return classification


def confusion(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The number of samples for each (true class, predicted class)."""
    classes, predicted = probabilities.shape[1], torch.tensor(probabilities.argmax(1))
    count = _torchmetrics().multiclass_confusion_matrix
    # torchmetrics refuses a single class.
    return count(predicted, torch.tensor(targets), max(2, classes))[:classes, :classes].numpy()


def calibration_error(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, within 15 equal bins of confidence."""
    # If rounding has left a value above 1, torchmetrics would take them all for logits.
    answers = torch.tensor(probabilities).clamp(0, 1)
    measure = _torchmetrics().multiclass_calibration_error
    return measure(answers, torch.tensor(targets), answers.shape[1]).item()
