"""The loop that every model in the package infers with."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from pplightning.errors import InputError, require_count
from pplightning.inference.belief import Belief, Solution, Status, Trace, map_tensors
from pplightning.inference.free_energy import FreeEnergy, total
from pplightning.inference.parts import (
    ClosedForm,
    Deformation,
    Generator,
    Likelihood,
    Prior,
    Solver,
    Start,
    Update,
)
from pplightning.inference.priors import Flat
from pplightning.inference.shortlist import Shortlist
from pplightning.inference.starts import Guess
from pplightning.inference.state import Observation, State
from pplightning.inference.terms import Reconstruction, Surprise, Term

_TOTAL = "F"  # in a state's memory, beside "F term", "∂block" and a solver's "block/key"


@dataclass(frozen=True)
class Block:
    """A named latent's prior and its update."""

    prior: Prior
    update: Update


@dataclass(frozen=True)
class Engine:
    """Lowers the free energy of each sample on its own.

    The free energy is the sum of `terms`, weighted by `precisions`. A `generator`, with its
    `likelihood` and `deformations`, adds the term "input", and a block's prior "<block>_prior".

    An iteration takes one gradient step on the blocks that have a solver, then solves the
    closed-form blocks in order. A sample stops once no hypothesis's free energy changes by more
    than `tolerance`. `prune` holds pairs (iteration, count): after that many iterations, only the
    `count` hypotheses of lowest free energy go on. With a `shortlist`, only that many are inferred
    at all, but the result still ranks every one. With no steps, the generator's own guess stands.
    """

    generator: Generator | None = None
    likelihood: Likelihood | None = None
    blocks: Mapping[str, Block] = field(default_factory=dict)
    steps: int = 0
    tolerance: float | None = None
    start: Start = field(default_factory=Guess)
    deformations: Sequence[Deformation] = ()
    prune: Sequence[Sequence[int]] = ()
    shortlist: int | None = None
    terms: Mapping[str, Term] = field(default_factory=dict)
    precisions: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_count("inference.steps", self.steps, least=0)
        if self.shortlist is not None and self.prune:
            raise InputError("An inference has a shortlist or prunes, but not both.")

    @cached_property
    def objective(self) -> FreeEnergy:
        terms = dict(self.terms)
        if self.generator is not None and self.likelihood is not None:
            first = Reconstruction(self.generator, self.likelihood, self.deformations)
            terms = {"input": first, **terms}
        for name, block in self.blocks.items():
            if not isinstance(block.prior, Flat):
                terms[f"{name}_prior"] = Surprise(name, block.prior)
        return FreeEnergy(terms, self.precisions)

    def solve(
        self,
        observed: Observation,
        start: State | None = None,
        trace: bool = False,
        at_rest: Tensor | None = None,
    ) -> Solution:
        """Infer the latents of one chunk of samples, optionally going on from an earlier state.

        `at_rest`, (sample,), marks those that need no inference and stop at the generator's guess.
        """
        with _detached(observed) as observed:
            if at_rest is None or not at_rest.any():
                return self._run(observed, start, trace)
            resting = self._rest(observed[at_rest], trace)
            if at_rest.all():
                return resting
            moving = self._run(observed[~at_rest], start and start[~at_rest], trace)
            back = at_rest.int().argsort(stable=True).argsort()
            return map_tensors(lambda *parts: torch.cat(parts)[back], moving, resting)

    def settle(self, observed: Observation, state: State) -> State:
        """Take the steps from `state`, and nothing else: what a training step needs.

        No energy is computed, so no sample stops early or is held back. A block that no error has
        reached stays the same tensor. The solvers go on from the memory that `state` has.
        """
        with torch.no_grad():
            state = replace(state, memory=state.memory or self._new_memory(state))
            for _ in range(self.steps):
                gradients = self.objective.gradients(state, observed, self._solvers)
                state = self._moved(state, observed, gradients)
        return state

    def explain(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        """Infer the latents of one chunk of samples, and say what they predict."""
        return self.belief(self.solve(observed, start, trace), observed)

    def belief(self, solution: Solution, observed: Observation) -> Belief:
        """What each term predicts at a solution, and the path to it if that was kept."""
        objective, state = self.objective, solution.state
        with _detached(observed) as observed:
            accounts = {
                name: replace(term.account(state, observed), energy=solution.energies.get(name))
                for name, term in objective.terms.items()
                if name in objective.active or term is objective.first
            }
            first, path = next(iter(accounts.values())), None
            if first.prediction is None or first.error is None:
                raise InputError("To explain, the first term must predict the input.")
            if solution.history:
                steps = [
                    Trace(s.state.latents, s.free_energy, s.energies, self._drawn(s, observed))
                    for s in solution.history
                ]
                path = map_tensors(lambda *parts: torch.stack(parts, 1), *steps)
            even = observed.masked(torch.ones_like(first.error))
            return Belief(
                observed=observed.values,
                hypotheses=state.hypotheses,
                latents=state.latents,
                prediction=first.prediction,
                error=first.error,
                precision=even if first.precision is None else first.precision,
                free_energy=solution.free_energy,
                status=solution.status,
                iterations=solution.iterations,
                terms=accounts,
                trace=path,
            )

    def _drawn(self, solution: Solution, observed: Observation) -> Tensor:
        prediction = self.objective.first.account(solution.state, observed).prediction
        assert prediction is not None
        return prediction

    def _rest(self, observed: Observation, trace: bool) -> Solution:
        """The guess, in as many slots as inference would end with."""
        guess = self._evaluated(self._first_state(observed, Guess()), observed, last=True)
        count = min([self.start.hypotheses, *(kept for at, kept in self.prune if at <= self.steps)])
        state = guess.keep(guess.hypotheses.new_zeros(len(observed), count))
        none = state.hypotheses.new_zeros(len(observed))
        history = [replace(state, iteration=done) for done in range((self.steps + 1) * trace)]
        return self._solution(state, none + Status.CONVERGED, none, history)

    def _first_state(self, observed: Observation, start: Start | State) -> State:
        for part in self.deformations:
            if part.axes not in (None, observed.values.ndim - 1):
                raise InputError(
                    f"This inference's {part.block!r} does not suit the model's input."
                )
        state = start(self.objective, observed) if isinstance(start, Start) else start
        state = self.objective.complete(State(state.hypotheses, state.latents), observed)
        for name in self.blocks.keys() - state.latents.keys():
            raise InputError(
                f"This inference moves a latent {name!r}, "
                f"but the model has only: {', '.join(state.latents)}."
            )
        return state

    def _run(self, observed: Observation, start: State | None, trace: bool) -> Solution:
        begin = self.start if self.steps or self.generator is None else Guess()
        state = self._first_state(observed, begin if start is None else start.map(Tensor.clone))
        if self.shortlist is None or self.shortlist >= state.hypotheses.shape[1]:
            return self._descend(state, observed, trace)
        chosen = Shortlist.of(self.objective, state, observed, self.shortlist)
        return chosen.widened(self._descend(state.keep(chosen.slots), observed, trace))

    def _descend(self, state: State, observed: Observation, trace: bool) -> Solution:
        state = replace(state, memory=self._new_memory(state))
        state = self._evaluated(state, observed, not self.steps)
        finite = active = state.memory[_TOTAL].isfinite().all(1)
        iterations, history = torch.zeros_like(finite, dtype=torch.long), []
        prune = {done: count for done, count in self.prune}  # noqa: C416
        for done in range(self.steps + 1):
            if trace:
                history.append(state)
            if prune.get(done, math.inf) < state.hypotheses.shape[1]:
                slots = state.memory[_TOTAL].argsort(dim=1, stable=True)[:, : prune[done]]
                state, history = state.keep(slots), [past.keep(slots) for past in history]
            if done == self.steps:
                break
            after = self._step_some(state, observed, None if self.tolerance is None else active)
            change = (after.memory[_TOTAL] - state.memory[_TOTAL]).abs_().amax(1)
            moved = active & (change < math.inf)
            # Only on a CPU is it free to look whether any sample has to be held back.
            state = after if moved.is_cpu and moved.all() else after.map(_where(moved), state)
            finite, iterations = finite & (moved == active), iterations + moved
            active = moved if self.tolerance is None else moved & (change > self.tolerance)
        status = torch.where(active, Status.OUT_OF_STEPS, Status.CONVERGED)
        return self._solution(state, status.where(finite, Status.NOT_FINITE), iterations, history)

    def _solution(
        self, state: State, status: Tensor, iterations: Tensor, history: Sequence[State] = ()
    ) -> Solution:
        return Solution(
            State(state.hypotheses, state.latents, {}, state.iteration),
            state.memory[_TOTAL],
            status,
            iterations,
            {name: state.memory[f"F {name}"] for name in self.objective.active},
            tuple(self._solution(past, status, iterations) for past in history),
        )

    @cached_property
    def _solvers(self) -> dict[str, Solver]:
        return {k: b.update for k, b in self.blocks.items() if isinstance(b.update, Solver)}

    def _new_memory(self, state: State) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, solver in self._solvers.items()
            for key, value in solver.memory(state.latents[name]).items()
        }

    def _step_some(self, state: State, observed: Observation, active: Tensor | None) -> State:
        if active is None or active.all():
            return self._step(state, observed)
        rows, later = active.nonzero()[:, 0], replace(state, iteration=state.iteration + 1)
        if not len(rows):
            return later
        stepped = self._step(state[rows], observed[rows])
        return later.map(lambda whole, part: whole.index_copy(0, rows, part), stepped)

    def _step(self, state: State, observed: Observation) -> State:
        gradients = {name: state.memory[f"∂{name}"] for name in self._solvers}
        state = self._moved(state, observed, gradients)
        return self._evaluated(state, observed, state.iteration == self.steps)

    def _moved(self, state: State, observed: Observation, gradients: dict[str, Tensor]) -> State:
        iteration, memory, moved = state.iteration + 1, dict(state.memory), {}
        for name, gradient in gradients.items():
            solver, prefix = self._solvers[name], f"{name}/"
            own = {k.removeprefix(prefix): v for k, v in memory.items() if k.startswith(prefix)}
            value, own = solver.step(state.latents[name], gradient, own, iteration)
            moved[name] = self.blocks[name].prior.project(value)
            memory |= {prefix + key: value for key, value in own.items()}
        kept = {} if moved else state.kept
        state = State(state.hypotheses, state.latents | moved, memory, iteration, kept)
        for name, block in self.blocks.items():
            if isinstance(block.update, ClosedForm):
                prediction = self.objective.predict(state, observed)
                value = block.update.solve(name, self.objective, state, observed, prediction)
                state = state.with_latents({name: block.prior.project(value)})
        return state

    def _evaluated(self, state: State, observed: Observation, last: bool) -> State:
        """Remember the energies and, for the next iteration, the solvers' gradients."""
        known = {
            name: state.memory[f"F {name}"]
            for name, term in self.objective.active.items()
            if term.constant and f"F {name}" in state.memory
        }
        moving = () if last else self._solvers
        leaves = {name: state.latents[name].detach().requires_grad_() for name in moving}
        probe = State(state.hypotheses, state.latents | leaves, state.memory, state.iteration, {})
        with torch.set_grad_enabled(bool(leaves)):
            energies = self.objective.energies(probe, observed, known)
            energy = total(energies)
        found = {f"F {name}": value.detach() for name, value in energies.items()}
        found[_TOTAL] = energy.detach()
        if leaves:  # one backward pass serves all samples, since they share no latent
            gradients = torch.autograd.grad(energy, [*leaves.values()], torch.ones_like(energy))
            found |= {f"∂{name}": value for name, value in zip(leaves, gradients, strict=True)}
        kept = None if self._solvers else probe.kept
        return State(state.hypotheses, state.latents, state.memory | found, state.iteration, kept)


@contextmanager
def _detached(observed: Observation) -> Iterator[Observation]:
    """Leave the caller's autograd mode, and blank what was not observed so it cannot leak in."""
    with torch.inference_mode(False), torch.no_grad():
        # Tensors made under inference_mode cannot be saved for a backward pass; copies can.
        observed = observed.map(lambda x: x.clone() if x.is_inference() else x.detach())
        if observed.mask is not None:
            observed = replace(observed, values=observed.values.where(observed.mask, 0))
        yield observed


def _where(chosen: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Takes the `chosen` samples from its first argument, and the others from its second."""
    return lambda new, old: new.where(chosen.view(-1, *[1] * (new.ndim - 1)), old)
