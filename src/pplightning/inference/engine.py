"""The loop that every model in the package infers with."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from pplightning.errors import InputError, require_count
from pplightning.inference.belief import Belief, Solution, Status, map_tensors
from pplightning.inference.evaluation import energy_of, evaluated, gradient_of, solution_of
from pplightning.inference.explanation import belief_of
from pplightning.inference.free_energy import FreeEnergy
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
from pplightning.inference.state import Observation, State, detached
from pplightning.inference.terms import Reconstruction, Surprise, Term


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
        with detached(observed, gradients=bool(self._solvers)) as observed:
            if at_rest is None or not at_rest.any():
                return self._run(observed, start, trace)
            resting = self._rest(observed[at_rest], trace)
            if at_rest.all():
                return resting
            moving = self._run(observed[~at_rest], start and start[~at_rest], trace)
            back = at_rest.int().argsort(stable=True).argsort()
            return map_tensors(lambda *parts: torch.cat(parts)[back], moving, resting)

    def settle(self, observed: Observation, state: State) -> State:
        """Take the steps from `state` and compute nothing else, as a training step needs.

        No energy is computed, so no sample stops early. A block that no error has reached stays the
        same tensor. The solvers go on from the memory that `state` has.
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
        return belief_of(self.objective, solution, observed)

    def _rest(self, observed: Observation, trace: bool) -> Solution:
        """The generator's guess, repeated to as many hypotheses as inference would end with."""
        guess = self._evaluated(self._first_state(observed, Guess()), observed, last=True)
        count = min([self.start.hypotheses, *(kept for at, kept in self.prune if at <= self.steps)])
        state = guess.keep(guess.hypotheses.new_zeros(len(observed), count))
        none = state.hypotheses.new_zeros(len(observed))
        history = [replace(state, iteration=done) for done in range((self.steps + 1) * trace)]
        return solution_of(state, none + Status.CONVERGED, none, history)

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
        if not trace and (solution := self._without_stops(state, observed)):
            return solution
        state = replace(state, memory=self._new_memory(state))
        state = self._evaluated(state, observed, not self.steps)
        finite = active = energy_of(state).isfinite().all(1)
        iterations, history = torch.zeros_like(finite, dtype=torch.long), []
        prune = {done: count for done, count in self.prune}  # noqa: C416
        for done in range(self.steps + 1):
            if trace:
                history.append(state)
            if prune.get(done, math.inf) < state.hypotheses.shape[1]:
                slots = energy_of(state).argsort(dim=1, stable=True)[:, : prune[done]]
                state, history = state.keep(slots), [past.keep(slots) for past in history]
            if done == self.steps:
                break
            after = self._step_some(state, observed, None if self.tolerance is None else active)
            change = (energy_of(after) - energy_of(state)).abs_().amax(1)
            moved = active & (change < math.inf)
            # A sample that has stopped, or whose energy is no longer finite, keeps its old state.
            # Looking whether there is any such sample would make a GPU wait.
            state = after if moved.is_cpu and moved.all() else after.map(_where(moved), state)
            finite, iterations = finite & (moved == active), iterations + moved
            active = moved if self.tolerance is None else moved & (change > self.tolerance)
        status = torch.where(active, Status.OUT_OF_STEPS, Status.CONVERGED)
        return solution_of(state, status.where(finite, Status.NOT_FINITE), iterations, history)

    def _without_stops(self, state: State, observed: Observation) -> Solution | None:
        """A shortcut for closed-form updates, which need no energy until the last state.

        It gives None if a sample may have to stop on the way. A GPU would have to wait to find that
        out, so it never takes the shortcut.
        """
        if self._solvers or self.prune or self.tolerance is not None or not observed.values.is_cpu:
            return None
        state = replace(state, kept={})
        for _ in range(self.steps):
            state = self._moved(state, observed, {})
        state = self._evaluated(state, observed, last=True)
        if not energy_of(state).isfinite().all():
            return None
        status, steps = (torch.full((len(observed),), n) for n in (Status.OUT_OF_STEPS, self.steps))
        return solution_of(state, status, steps)

    @cached_property
    def _solvers(self) -> dict[str, Solver]:
        return {k: b.update for k, b in self.blocks.items() if isinstance(b.update, Solver)}

    def _new_memory(self, state: State) -> dict[str, Tensor]:
        """What the solvers start with, under the keys "block/key"."""
        return {
            f"{name}/{key}": value
            for name, solver in self._solvers.items()
            for key, value in solver.memory(state.latents[name]).items()
        }

    def _step_some(self, state: State, observed: Observation, active: Tensor | None) -> State:
        """One iteration for the `active` samples, or with None for all of them."""
        if active is None or active.all():
            return self._step(state, observed)
        rows, later = active.nonzero()[:, 0], replace(state, iteration=state.iteration + 1)
        if not len(rows):
            return later
        stepped = self._step(state[rows], observed[rows])
        return later.map(lambda whole, part: whole.index_copy(0, rows, part), stepped)

    def _step(self, state: State, observed: Observation) -> State:
        gradients = {name: gradient_of(state, name) for name in self._solvers}
        state = self._moved(state, observed, gradients)
        return self._evaluated(state, observed, state.iteration == self.steps)

    def _moved(self, state: State, observed: Observation, gradients: dict[str, Tensor]) -> State:
        """Step the blocks that have a gradient, then solve the closed-form ones in order."""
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
        """With its energies and, unless it is the `last`, the gradients for the next iteration."""
        found = evaluated(self.objective, state, observed, () if last else self._solvers)
        # Only closed forms use a prediction again, and a gradient step would outdate it first.
        return replace(found, kept=None) if self._solvers else found


def _where(chosen: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Takes the `chosen` samples from its first argument, and the others from its second."""
    return lambda new, old: new.where(chosen.view(-1, *[1] * (new.ndim - 1)), old)
