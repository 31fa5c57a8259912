"""What inference returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from enum import IntEnum
from itertools import chain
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
    energies: dict[str, Tensor]  # each term's part of it
    prediction: Tensor
    probabilities: Tensor | None = None  # (sample, iteration, class), from a classifier


@dataclass(frozen=True)
class Solution:
    """Where inference ended. It is enough to read the class from, and holds no predictions."""

    state: State
    free_energy: Tensor  # (sample, hypothesis)
    status: Tensor  # (sample,) of Status
    iterations: Tensor  # (sample,)
    energies: dict[str, Tensor]  # each term's part of the free energy
    # If asked for: the same at the start and after every iteration.
    history: tuple["Solution", ...] = ()


@dataclass(frozen=True)
class Account:
    """One term's prediction and error. Each field is (sample, hypothesis, ...) or None.

    An `error` in the input's layout says where in the input the term's energy comes from.
    """

    prediction: Tensor | None = None
    error: Tensor | None = None  # zero where unobserved
    precision: Tensor | None = None  # the weight of each error; zero where unobserved
    examples: Tensor | None = None  # the numbers of the stored examples it drew on, most used first
    energy: Tensor | None = None  # its part of the free energy, which the engine fills in


@dataclass(frozen=True)
class Belief:
    """The explanations of some inputs, in the model's own units and layout.

    `prediction`, `error` and `precision` are those of the first of its `terms`.
    """

    observed: Tensor  # (sample, *input)
    hypotheses: Tensor  # (sample, hypothesis): what each slot stands for
    latents: dict[str, Tensor]  # each (sample, hypothesis, ...)
    prediction: Tensor  # (sample, hypothesis, *input)
    error: Tensor  # observed − prediction; zero where unobserved
    precision: Tensor  # the weight of each error; zero where unobserved
    free_energy: Tensor  # (sample, hypothesis), in nats
    status: Tensor  # (sample,) of Status
    iterations: Tensor  # (sample,)
    terms: dict[str, Account] = field(default_factory=dict)
    trace: Trace | None = None
    probabilities: Tensor | None = None  # (sample, class), from a classifier

    @property
    def state(self) -> State:
        """Where inference ended, to go on from."""
        return State(self.hypotheses, self.latents)

    def best(self, values: Tensor) -> Tensor:
        """Each sample's entry for its lowest free energy: (sample, hypothesis, …) → (sample, …)."""
        return values[torch.arange(len(values)), self.free_energy.argmin(1)]

    def distrust(self) -> Tensor:
        """From 0 to 1, how far each best explanation ignores each value: (sample, *input)."""
        precision = self.best(self.precision)
        return 1 - precision / precision.amax(tuple(range(1, precision.ndim)), keepdim=True)


def concatenate(chunks: Sequence[T], device: torch.device | str = "cpu") -> T:
    """Join results along the sample axis."""
    return map_tensors(lambda *parts: torch.cat([part.to(device) for part in parts]), *chunks)


def gathered(chunks: Iterator[T]) -> T:
    """Join results on the CPU as they come, into room that doubles whenever it is full.

    A list of them would leave small blocks all over the heap, between which the next chunk's large
    ones no longer fit. Memory would then grow with the number of chunks.
    """
    filled = end = 0

    def appended(room: Tensor, part: Tensor) -> Tensor:
        nonlocal end
        if (end := filled + len(part)) > len(room):
            room = torch.cat([room, room.new_empty(end, *room.shape[1:])])
        room[filled:end] = part.cpu()
        return room

    first = next(chunks)
    whole = map_tensors(lambda part: part[:0].cpu(), first)
    for chunk in chain([first], chunks):
        whole, filled = map_tensors(appended, whole, chunk), end
    return map_tensors(lambda room: room[:filled], whole)


def map_tensors(function: Callable[..., Tensor], first: T, *others: T) -> T:
    """Apply `function` to the matching tensors within alike dicts, tuples and dataclasses."""
    parts: tuple[Any, ...] = (first, *others)
    mapped: Any = first
    if isinstance(first, Tensor):
        mapped = function(*parts)
    elif isinstance(first, dict):
        mapped = {key: map_tensors(function, *(part[key] for part in parts)) for key in first}
    elif isinstance(first, tuple):
        mapped = tuple(map_tensors(function, *column) for column in zip(*parts, strict=True))
    elif is_dataclass(first):
        columns = ([getattr(part, f.name) for part in parts] for f in fields(first) if f.init)
        mapped = parts[0].__class__(*(map_tensors(function, *column) for column in columns))
    return mapped
