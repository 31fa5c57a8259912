"""Input that the user has already preprocessed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.base import Inputs, Samples
from pplightning.registry import register


@register("tensor_inputs")
class TensorInputs(Inputs):
    """Samples of one shape, taken as they are: those of a model trained on a user's DataLoader."""

    style = "series"

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)

    def check(self, x: Any, mask: Any = None) -> tuple[Samples, Samples | None]:
        if not len(x) or any(np.shape(sample) != self.shape for sample in x):
            raise InputError(f"This model takes one or more samples, each of shape {self.shape}.")
        values = np.asarray(x, np.float32)
        seen = None if mask is None else np.broadcast_to(np.asarray(mask, bool), values.shape)
        values = values if seen is None else np.where(seen, values, 0)
        for bad in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(f"Sample {bad[0]} has a value that is not finite.")
        return values, seen

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        return Observation(torch.tensor(x), None if mask is None else torch.tensor(mask))
