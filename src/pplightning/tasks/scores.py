"""Scores of class probabilities. torchmetrics is slow to import, so only a score brings it in."""

import numpy as np
import torch


def confusion(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Counts by (true class, predicted class)."""
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    classes, predicted = probabilities.shape[1], torch.tensor(probabilities.argmax(1))
    counts = multiclass_confusion_matrix(predicted, torch.tensor(targets), max(2, classes))
    return counts[:classes, :classes].numpy()


def calibration_error(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, within 15 equal bins of confidence."""
    from torchmetrics.functional.classification import multiclass_calibration_error

    answers = torch.tensor(probabilities).clamp(0, 1)  # or it would take them for logits
    return multiclass_calibration_error(answers, torch.tensor(targets), answers.shape[1]).item()
