"""What inference returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import IntEnum
from typing import Any, TypeVar

import torch
from torch import Tensor

from pplightning.inference.state import State

T = TypeVar("T")


class Status(IntEnum):
    """Why inference stopped for a sample. On NOT_FINITE it keeps the last finite state."""

    CONVERGED = 0
    OUT_OF_STEPS = 1
    NOT_FINITE = 2


@dataclass(frozen=True)
class Trace:
    """The start and every iteration after it: (sample, iteration, hypothesis, ...).

    It follows the hypotheses that survive to the end. A sample that stops early stays as it is.
    """

    latents: dict[str, Tensor]
    free_energy: Tensor
    prediction: Tensor
    probabilities: Tensor | None = None  # (sample, iteration, class), from a classifier


@dataclass(frozen=True)
class Solution:
    """Where inference ended: enough to read the class."""

    state: State
    free_energy: Tensor  # (sample, hypothesis)
    status: Tensor  # (sample,) of Status
    iterations: Tensor  # (sample,)
    prediction: Tensor | None = None  # where the updates had to compute it anyway


@dataclass(frozen=True)
class Belief:
    """The explanations of some inputs, in the model's own units and layout."""

    observed: Tensor  # (sample, *input)
    hypotheses: Tensor  # (sample, hypothesis): what each slot stands for
    latents: dict[str, Tensor]  # each (sample, hypothesis, ...)
    prediction: Tensor  # (sample, hypothesis, *input)
    error: Tensor  # observed − prediction; zero where unobserved
    precision: Tensor  # the weight of each error; zero where unobserved
    free_energy: Tensor  # (sample, hypothesis), in nats
    status: Tensor  # (sample,) of Status
    iterations: Tensor  # (sample,)
    trace: Trace | None = None
    probabilities: Tensor | None = None  # (sample, class), from a classifier

    def best(self, values: Tensor) -> Tensor:
        """Each sample's entry for its lowest free energy: (sample, hypothesis, …) → (sample, …)."""
        return values[torch.arange(len(values)), self.free_energy.argmin(1)]

    def distrust(self) -> Tensor:
        """From 0 to 1, how far each best explanation ignores each value: (sample, *input)."""
        precision = self.best(self.precision)
        return 1 - precision / precision.amax(tuple(range(1, precision.ndim)), keepdim=True)


def concatenate(chunks: Sequence[T], device: torch.device | str = "cpu") -> T:
    """Join results along the sample axis: tensors, or dicts and dataclasses of them."""
    parts: Sequence[Any] = chunks
    first = parts[0]
    joined: Any = None
    if isinstance(first, Tensor):
        joined = torch.cat([part.to(device) for part in parts])
    elif isinstance(first, dict):
        joined = {key: concatenate([part[key] for part in parts], device) for key in first}
    elif is_dataclass(first):
        columns = ([getattr(part, field.name) for part in parts] for field in fields(first))
        joined = parts[0].__class__(*(concatenate(column, device) for column in columns))
    return joined
