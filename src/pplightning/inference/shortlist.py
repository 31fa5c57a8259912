"""Inferring only the hypotheses of lowest estimated free energy, and still ranking the others."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.belief import Solution
from pplightning.inference.free_energy import FreeEnergy, total
from pplightning.inference.state import Observation, State


@dataclass(frozen=True)
class Shortlist:
    """The hypotheses of lowest estimated free energy."""

    start: State  # of all hypotheses
    estimates: dict[str, Tensor]  # by term: (sample, hypothesis)
    slots: Tensor  # (sample, chosen)

    @classmethod
    def of(cls, objective: FreeEnergy, start: State, observed: Observation, count: int) -> Self:
        estimates = {
            name: objective.weighted(name, estimate)
            for name, term in objective.active.items()
            if (estimate := term.estimate(start, observed)) is not None
        }
        if not estimates:
            raise InputError("inference.shortlist needs a term that can estimate its energy.")
        return cls(start, estimates, total(estimates).topk(count, largest=False).indices)

    def widened(self, solution: Solution) -> Solution:
        """With the other hypotheses back in their places, as they started.

        Each term charges them its estimate, plus the most by which it underestimated a chosen one.
        So they keep their order, and none gets ahead of a chosen one.
        """
        rows = torch.arange(len(self.slots), device=self.slots.device)[:, None]

        def placed(everyone: Tensor, chosen: Tensor) -> Tensor:
            return everyone.index_put((rows, self.slots), chosen)

        energies = {}
        for name, energy in solution.energies.items():
            estimate = self.estimates.get(name, energy.new_zeros(self.start.hypotheses.shape))
            excess = (energy - estimate.gather(1, self.slots)).amax(1, keepdim=True)
            energies[name] = placed(estimate + excess, energy)
        start = State(self.start.hypotheses, self.start.latents, {}, solution.state.iteration)
        return replace(
            solution,
            state=start.map(placed, solution.state),
            free_energy=total(energies),
            energies=energies,
            history=tuple(map(self.widened, solution.history)),
        )
