"""Scores of class probabilities. Importing torchmetrics would double the time of a short task."""

import numpy as np

_BINS = 15


def confusion(probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Counts by (true class, predicted class)."""
    classes = probabilities.shape[1]
    cells = np.bincount(targets * classes + probabilities.argmax(1), minlength=classes**2)
    return cells.reshape(classes, classes)


def calibration_error(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, within equal bins of confidence."""
    confidence = probabilities.max(1).astype(float)
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, confidence - (probabilities.argmax(1) == targets))
    return float(np.abs(gaps).sum() / len(targets))
