"""Samples with their labels and names."""

from dataclasses import dataclass

import numpy as np

from pplightning.inputs.base import Samples, take


@dataclass(frozen=True)
class Split:
    """Raw samples. `labels` are as the source gave them, and None if it gave none."""

    x: Samples
    labels: np.ndarray | None
    ids: np.ndarray
    channels: list[str] | None = None  # their names, where a file gives them

    @classmethod
    def numbered(cls, x: Samples, labels: np.ndarray | None) -> "Split":
        return cls(x, labels, np.arange(len(x)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, indices: np.ndarray) -> "Split":
        labels = None if self.labels is None else self.labels[indices]
        return Split(take(self.x, indices), labels, self.ids[indices], self.channels)

    def targets(self, classes: np.ndarray) -> np.ndarray:
        """Each label's place in `classes`, or −1. Where classes are names, a number is a place."""
        if self.labels is None:
            return np.full(len(self), -1)
        places = {str(name): place for place, name in enumerate(classes.tolist())}
        distinct, inverse = np.unique(self.labels, return_inverse=True)
        found = np.array([places.get(str(label), -1) for label in distinct.tolist()])
        if distinct.dtype.kind in "iu" and classes.dtype.kind == "U" and (found < 0).all():
            found = np.where((distinct >= 0) & (distinct < len(classes)), distinct, -1)
        return found[inverse].astype(np.int64)
