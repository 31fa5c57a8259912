"""Several readers' answers to the images of one kind and severity of damage."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Trial:
    damage: str
    severity: int
    images: np.ndarray
    targets: np.ndarray
    answers: dict[str, np.ndarray]  # each reader's class probabilities

    def right(self, reader: str) -> np.ndarray:
        return self.answers[reader].argmax(1) == self.targets

    def accuracy(self, reader: str) -> float:
        return float(self.right(reader).mean())
