"""What inference is given, and what it moves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Observation:
    """Inputs (sample, *input), and a mask of that shape, true where they were observed."""

    values: Tensor
    mask: Tensor | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, samples: Tensor | slice) -> "Observation":
        return Observation(self.values[samples], None if self.mask is None else self.mask[samples])

    def filled(self) -> Tensor:
        """Images with each channel's average where nothing was observed."""
        if self.mask is None:
            return self.values
        total, count = (t.sum((2, 3), keepdim=True) for t in (self.values * self.mask, self.mask))
        return self.values.where(self.mask, total / count.clamp(min=1))

    def error(self, prediction: Tensor) -> Tensor:
        """x − prediction, and zero where x is unobserved: (sample, hypothesis, *input)."""
        return self.masked(self.values[:, None] - prediction)

    def masked(self, terms: Tensor) -> Tensor:
        """(sample, hypothesis, *input) with zeros where x is unobserved."""
        return terms if self.mask is None else terms * self.mask[:, None]

    def total(self, terms: Tensor) -> Tensor:
        """Sum over the observed values: (sample, hypothesis, *input) → (sample, hypothesis)."""
        return self.masked(terms).sum(tuple(range(2, terms.ndim)))

    def count(self) -> Tensor | int:
        """The number of observed values: (sample, 1), or one number for all."""
        if self.mask is None:
            return self.values.shape[1:].numel()
        return self.mask.flatten(1).sum(1, keepdim=True)


@dataclass(frozen=True)
class State:
    """Explanations in the making. Every tensor leads with the axes (sample, hypothesis).

    `hypotheses` says what each slot stands for, such as an expert's number. `latents` holds the
    named blocks, and `memory` whatever the engine and its solvers carry from step to step.
    """

    hypotheses: Tensor
    latents: dict[str, Tensor]
    memory: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, **latents: Tensor) -> Self:
        """A state whose hypotheses are numbered from 0."""
        first = next(iter(latents.values()))
        samples, count = first.shape[:2]
        return cls(torch.arange(count, device=first.device).expand(samples, count), latents)

    def with_latents(self, latents: dict[str, Tensor]) -> Self:
        return replace(self, latents=self.latents | latents)

    def map(self, function: Callable[..., Tensor], *others: "State") -> "State":
        """Apply `function` to each tensor, together with the same tensor of the other states."""
        return State(
            function(self.hypotheses, *(other.hypotheses for other in others)),
            {k: function(v, *(o.latents[k] for o in others)) for k, v in self.latents.items()},
            {k: function(v, *(o.memory[k] for o in others)) for k, v in self.memory.items()},
        )

    def __getitem__(self, samples: Tensor | slice) -> "State":
        return self.map(lambda tensor: tensor[samples])

    def keep(self, slots: Tensor) -> "State":
        """Only the given slots of each sample: (sample, kept)."""
        rows = torch.arange(len(slots), device=slots.device)[:, None]
        return self.map(lambda tensor: tensor[rows, slots])
