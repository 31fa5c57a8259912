"""The preprocessing that a model carries with it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Observation

Samples = np.ndarray | list[np.ndarray]
Style = Literal["image", "handwriting", "series"]


class Inputs(ABC):
    """Turns raw samples into what a model predicts, and that back into something to draw."""

    style: Style
    shape: tuple[int, ...]  # of one sample, as the model sees it
    names: Sequence[str] | None = None  # of a sequence's channels

    @abstractmethod
    def check(self, x: Any, mask: Any = None) -> tuple[Samples, Samples | None]:
        """The samples and their masks as arrays, or an InputError that names the bad sample."""

    @abstractmethod
    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        """Checked samples in the model's layout and units."""

    def drawable(self, values: Tensor) -> np.ndarray:
        """The model's values (..., *shape) as arrays to draw.

        Images become (..., height, width, channels), and sequences (..., channels, time).
        """
        return values.cpu().numpy()


def take(x: Samples, indices: np.ndarray) -> Samples:
    """The samples at these places, whether `x` is an array or a list."""
    return x[indices] if isinstance(x, np.ndarray) else [x[index] for index in indices]


def plain(x: Any) -> Any:
    """A tensor as a NumPy array, from any device. Anything else stays as it is."""
    if not isinstance(x, Tensor):
        return x
    return (x.float() if x.dtype in (torch.bfloat16, torch.half) else x).numpy(force=True)
