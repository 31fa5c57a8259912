"""The preprocessing that a model carries with it."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from torch import Tensor

from pplightning.inference import Observation

Samples = np.ndarray | list[np.ndarray]
Style = Literal["image", "handwriting", "series"]


class Inputs(ABC):
    """Turns raw samples into what a model predicts, and that back into something to draw."""

    style: Style
    shape: tuple[int, ...]  # of one sample, as the model sees it

    @abstractmethod
    def check(self, x: Any, mask: Any = None) -> tuple[Samples, Samples | None]:
        """The samples and their masks as arrays, or an InputError that names the bad sample."""

    @abstractmethod
    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        """Checked samples in the model's layout and units."""

    def drawable(self, values: Tensor) -> np.ndarray:
        """(..., *shape) → images (..., height, width, channels) or (..., channels, time)."""
        return values.cpu().numpy()

    def drawable_with_gaps(self, values: Tensor, gaps: Tensor) -> np.ndarray:
        """One sample, without its unobserved values where a drawing can leave them out."""
        return self.drawable(values.masked_fill(gaps, np.nan) if self.style == "series" else values)


def take(x: Samples, indices: np.ndarray) -> Samples:
    return x[indices] if isinstance(x, np.ndarray) else [x[index] for index in indices]
