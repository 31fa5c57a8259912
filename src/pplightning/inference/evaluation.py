"""A state's energies and gradients, which the engine keeps in that state's memory.

There they follow their samples and hypotheses when these are selected or pruned.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from pplightning.inference.belief import Solution
from pplightning.inference.free_energy import FreeEnergy, total
from pplightning.inference.state import Observation, State

# The keys: for the free energy, before a term's name, and before a block's name.
_TOTAL, _TERM, _GRADIENT = "F", "F ", "∂"


def evaluated(
    objective: FreeEnergy, state: State, observed: Observation, moving: Iterable[str]
) -> State:
    """The same state with each term's energy, and with ∂F/∂block for the `moving` blocks."""
    known = {
        name: state.memory[_TERM + name]
        for name, term in objective.active.items()
        if term.constant and _TERM + name in state.memory
    }
    leaves = {name: state.latents[name].detach().requires_grad_() for name in moving}
    probe = State(state.hypotheses, state.latents | leaves, state.memory, state.iteration, {})
    with torch.set_grad_enabled(bool(leaves)):
        energies = objective.energies(probe, observed, known)
        energy = total(energies)
        found = {_TERM + name: value.detach() for name, value in energies.items()}
        found[_TOTAL] = energy.detach()
        if leaves:  # one backward pass serves all samples, since they share no latent
            gradients = torch.autograd.grad(energy.sum(), [*leaves.values()])
            found |= {_GRADIENT + k: v for k, v in zip(leaves, gradients, strict=True)}
    return State(state.hypotheses, state.latents, state.memory | found, state.iteration, probe.kept)


def energy_of(state: State) -> Tensor:
    """The free energy of an evaluated state: (sample, hypothesis)."""
    return state.memory[_TOTAL]


def gradient_of(state: State, block: str) -> Tensor:
    return state.memory[_GRADIENT + block]


def solution_of(
    state: State, status: Tensor, iterations: Tensor, history: Sequence[State] = ()
) -> Solution:
    """What inference returns, from the evaluated state that it ended in and those before it."""
    return Solution(
        State(state.hypotheses, state.latents, {}, state.iteration),
        energy_of(state),
        status,
        iterations,
        {k.removeprefix(_TERM): v for k, v in state.memory.items() if k.startswith(_TERM)},
        tuple(solution_of(past, status, iterations) for past in history),
    )
