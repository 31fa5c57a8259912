"""What inference is given, and what it moves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Observation:
    """Inputs (sample, *input), and a mask of that shape, true where they were observed.

    `features` are other descriptions of the same samples, such as a backbone's, for the terms that
    predict those. Each leads with the sample axis.
    """

    values: Tensor
    mask: Tensor | None = None
    features: dict[str, Tensor] = field(default_factory=dict)
    _kept: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Observation":
        mask = None if self.mask is None else function(self.mask)
        features = {name: function(value) for name, value in self.features.items()}
        return Observation(function(self.values), mask, features)

    def __getitem__(self, samples: Tensor | slice) -> "Observation":
        return self.map(lambda tensor: tensor[samples])

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """Compute and keep a result that depends only on these samples and a frozen model."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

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


@contextmanager
def detached(observed: Observation, gradients: bool = True) -> Iterator[Observation]:
    """Leave the caller's autograd mode, and blank what was not observed so it cannot leak in.

    With no `gradients` to take, a caller's inference_mode stays on, which makes small steps faster.
    """
    stays = torch.is_inference_mode_enabled() and not gradients
    with torch.inference_mode(stays), torch.no_grad():
        if not stays:  # tensors made under inference_mode cannot be saved for a backward pass
            observed = observed.map(lambda x: x.clone() if x.is_inference() else x.detach())
        if observed.mask is not None:
            observed = replace(observed, values=observed.values.where(observed.mask, 0))
        yield observed


@dataclass(frozen=True)
class State:
    """The latents during inference. Every tensor leads with the axes (sample, hypothesis).

    `hypotheses` says what each slot stands for, such as an expert's number. `latents` holds the
    named blocks, and `memory` whatever the engine and its solvers carry from step to step.
    `iteration` is the number of updates so far, and `kept` holds the results of `once`.
    """

    hypotheses: Tensor
    latents: dict[str, Tensor]
    memory: dict[str, Tensor] = field(default_factory=dict)
    iteration: int = 0
    kept: dict[object, Any] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, **latents: Tensor) -> Self:
        """A state whose hypotheses are numbered from 0."""
        first = next(iter(latents.values()))
        samples, count = first.shape[:2]
        return cls(torch.arange(count, device=first.device).expand(samples, count), latents)

    def with_latents(self, latents: dict[str, Tensor]) -> "State":
        kept: dict[object, Any] | None = None if self.kept is None else {}
        return State(self.hypotheses, self.latents | latents, self.memory, self.iteration, kept)

    def once(self, key: object, compute: Callable[[], T]) -> T:
        """Compute a result that terms share. The engine keeps it until a latent moves."""
        if self.kept is None:
            return compute()
        if key not in self.kept:
            self.kept[key] = compute()
        return self.kept[key]

    def map(self, function: Callable[..., Tensor], *others: "State") -> "State":
        """Apply `function` to each tensor, together with the same tensor of the other states."""
        return State(
            function(self.hypotheses, *(other.hypotheses for other in others)),
            {k: function(v, *(o.latents[k] for o in others)) for k, v in self.latents.items()},
            {k: function(v, *(o.memory[k] for o in others)) for k, v in self.memory.items()},
            self.iteration,
        )

    def __getitem__(self, samples: Tensor | slice) -> "State":
        return self.map(lambda tensor: tensor[samples])

    def keep(self, slots: Tensor) -> "State":
        """Only the given slots of each sample: (sample, kept)."""
        rows = torch.arange(len(slots), device=slots.device)[:, None]
        return self.map(lambda tensor: tensor[rows, slots])
