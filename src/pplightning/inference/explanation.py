"""From where inference ended to a `Belief`, which says what each term predicts there."""

from dataclasses import replace

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.belief import Belief, Solution, Trace, map_tensors
from pplightning.inference.free_energy import FreeEnergy
from pplightning.inference.state import Observation, detached


def belief_of(objective: FreeEnergy, solution: Solution, observed: Observation) -> Belief:
    """It has a trace if the solution has kept its history."""
    state = solution.state
    with detached(observed) as observed:
        accounts = {
            name: replace(term.account(state, observed), energy=solution.energies.get(name))
            for name, term in objective.terms.items()
            if name in objective.active or term is objective.first
        }
        first = next(iter(accounts.values()))
        if first.prediction is None or first.error is None:
            raise InputError("To explain, the first term must predict the input.")
        evenly = observed.masked(torch.ones_like(first.error))
        return Belief(
            observed=observed.values,
            hypotheses=state.hypotheses,
            latents=state.latents,
            prediction=first.prediction,
            error=first.error,
            precision=evenly if first.precision is None else first.precision,
            free_energy=solution.free_energy,
            status=solution.status,
            iterations=solution.iterations,
            terms=accounts,
            trace=_trace(objective, solution, observed) if solution.history else None,
        )


def _trace(objective: FreeEnergy, solution: Solution, observed: Observation) -> Trace:
    def predicted(past: Solution) -> Tensor:
        prediction = objective.first.account(past.state, observed).prediction
        assert prediction is not None
        return prediction

    steps = [
        Trace(past.state.latents, past.free_energy, past.energies, predicted(past))
        for past in solution.history
    ]
    return map_tensors(lambda *parts: torch.stack(parts, 1), *steps)
