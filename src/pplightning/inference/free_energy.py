"""The quantity that inference lowers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.parts import Deformation, Generator, Likelihood, Prior
from pplightning.inference.state import Observation, State
from pplightning.inference.terms import Reconstruction, Surprise, Term


@dataclass(frozen=True)
class FreeEnergy:
    """F = Σ precision · term(latents, input), in nats.

    A term's precision is 1 unless `precisions` names it. One of precision 0 is never computed.
    The first term's prediction of the input is the one that a `Belief` shows.
    """

    terms: Mapping[str, Term]
    precisions: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in self.precisions.items():
            if name not in self.terms:
                raise InputError(f"There is no term {name!r}, only: {', '.join(self.terms)}.")
            if not value >= 0:
                raise InputError(f"The precision of {name!r} must be 0 or more, not {value!r}.")
        if not self.active:
            raise InputError("A free energy needs a term whose precision is above 0.")

    @cached_property
    def active(self) -> dict[str, Term]:
        return {name: term for name, term in self.terms.items() if self.precisions.get(name, 1)}

    def weighted(self, name: str, energy: Tensor) -> Tensor:
        return energy * self.precisions[name] if name in self.precisions else energy

    def energies(
        self, state: State, observed: Observation, known: Mapping[str, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Each term's part of F: (sample, hypothesis). Those in `known` are not computed again."""
        known = known or {}
        return {
            name: known[name]
            if name in known
            else self.weighted(name, term.energy(state, observed))
            for name, term in self.active.items()
        }

    def __call__(self, state: State, observed: Observation) -> Tensor:
        """F for each (sample, hypothesis). It is differentiable in the terms' weights too."""
        return total(self.energies(state, observed))

    def gradients(
        self, state: State, observed: Observation, blocks: Iterable[str]
    ) -> dict[str, Tensor]:
        """∂F/∂block, without F itself. A block that no error pulls on is left out.

        A block that requires grad is passed on as it is, and graphs are kept, so that a term can
        use again what it has computed from that block.
        """
        values = ((name, state.latents[name]) for name in blocks)
        leaves = {k: v if v.requires_grad else v.detach().requires_grad_() for k, v in values}
        probe = State(state.hypotheses, state.latents | leaves, state.memory, state.iteration, {})
        with torch.enable_grad():
            found = {k: t.slope(probe, observed) for k, t in self.active.items() if not t.constant}
        pulls = {k: pair for k, pair in found.items() if pair and pair[0].requires_grad}
        if not (pulls and leaves):
            return {}
        gradients = torch.autograd.grad(
            [value for value, _ in pulls.values()],
            [*leaves.values()],
            [self.weighted(name, slope) for name, (_, slope) in pulls.items()],
            retain_graph=True,
            allow_unused=True,
        )
        return {k: v for k, v in zip(leaves, gradients, strict=True) if v is not None}

    def complete(self, state: State, observed: Observation) -> State:
        """Add the terms' own blocks, where `state` lacks them."""
        for term in self.terms.values():
            state = state.with_latents(term.initial(state, observed) | state.latents)
        return state

    # Starts and closed-form updates reach the model's parts through the following.

    @property
    def first(self) -> Term:
        return next(iter(self.terms.values()))

    def predict(self, state: State, observed: Observation) -> Any:
        return self.first.predict(state, observed)

    @property
    def _reconstruction(self) -> Reconstruction:
        if not isinstance(first := self.first, Reconstruction):
            raise InputError("This start or update needs a model with a generator.")
        return first

    @property
    def generator(self) -> Generator:
        return self._reconstruction.generator

    @property
    def likelihood(self) -> Likelihood:
        return self._reconstruction.likelihood

    @property
    def deformations(self) -> Sequence[Deformation]:
        return self._reconstruction.deformations

    @property
    def priors(self) -> dict[str, Prior]:
        return {t.block: t.prior for t in self.terms.values() if isinstance(t, Surprise)}


def total(energies: Mapping[str, Tensor]) -> Tensor:
    return reduce(torch.add, energies.values())
