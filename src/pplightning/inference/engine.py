"""The loop that every model in the package infers with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from pplightning.errors import InputError, require_count
from pplightning.inference.belief import Belief, Solution, Status, Trace
from pplightning.inference.objective import FreeEnergy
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
from pplightning.inference.starts import Guess
from pplightning.inference.state import Observation, State
from pplightning.registry import build

_ENERGY, _PREDICTION = "free energy", "prediction"


@dataclass(frozen=True)
class Block:
    """A named latent's prior and its update."""

    prior: Prior
    update: Update


@dataclass(frozen=True)
class Engine:
    """Lowers the free energy of each sample on its own.

    An iteration takes one gradient step on the blocks that have a solver, then solves the
    closed-form blocks in order. A sample stops once no hypothesis's free energy changes by more
    than `tolerance`. `prune` holds pairs (iteration, count): after that many iterations, only the
    `count` hypotheses of lowest free energy go on. With no steps there is no inference, and the
    generator's own guess stands.
    """

    generator: Generator
    likelihood: Likelihood
    blocks: Mapping[str, Block]
    steps: int
    tolerance: float | None = None
    start: Start = field(default_factory=Guess)
    deformations: Sequence[Deformation] = ()
    prune: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        require_count("inference.steps", self.steps, least=0)

    @classmethod
    def from_spec(
        cls, spec: Mapping[str, Any], generator: Generator, likelihood: Likelihood
    ) -> Self:
        """The engine that an `inference` config describes, on a model's own generator."""
        blocks = {
            name: Block(build(block["prior"], Prior), build(block["update"], Update))
            for name, block in spec.get("blocks", {}).items()
        }
        return cls(
            generator,
            build(spec["likelihood"], Likelihood) if spec.get("likelihood") else likelihood,
            blocks,
            spec["steps"],
            spec.get("tolerance"),
            build(spec.get("start", {"part": "guess"}), Start),
            [build(deformation, Deformation) for deformation in spec.get("deformations", ())],
            spec.get("prune", ()),
        )

    @property
    def objective(self) -> FreeEnergy:
        priors = {name: block.prior for name, block in self.blocks.items()}
        return FreeEnergy(self.generator, self.likelihood, priors, self.deformations)

    def solve(self, observed: Observation, start: State | None = None) -> Solution:
        """Infer the latents of one chunk of samples."""
        with _detached(observed) as observed:
            return self._run(observed, start, None)

    def explain(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        """Infer the latents of one chunk of samples, and say what they predict."""
        history: list[State] = []
        objective = self.objective
        with _detached(observed) as observed:
            solution = self._run(observed, start, history if trace else None)
            state = solution.state
            prediction = objective.predict(state, observed)
            return Belief(
                observed=observed.values,
                hypotheses=state.hypotheses,
                latents=state.latents,
                prediction=prediction,
                error=observed.error(prediction),
                precision=observed.masked(self.likelihood.precision(prediction, state, observed)),
                free_energy=solution.free_energy,
                status=solution.status,
                iterations=solution.iterations,
                trace=_trace(history, objective, observed) if trace else None,
            )

    def _run(
        self, observed: Observation, start: State | None, history: list[State] | None
    ) -> Solution:
        for part in self.deformations:
            if part.axes not in (None, observed.values.ndim - 1):
                raise InputError(
                    f"This inference's {part.block!r} does not suit the model's input."
                )
        objective, prune = self.objective, dict(self.prune)
        begin = self.start if self.steps else Guess()
        first = begin(objective, observed) if start is None else start.map(Tensor.clone)
        state = self._begin(objective, objective.complete(first, observed), observed)
        count, device = len(observed), observed.values.device
        status = torch.full((count,), Status.OUT_OF_STEPS, device=device)
        iterations = torch.zeros_like(status)
        finite = state.memory[_ENERGY].isfinite().all(1)
        status[~finite] = Status.NOT_FINITE
        active = finite.nonzero()[:, 0]
        tolerance = -math.inf if self.tolerance is None else self.tolerance

        for done in range(self.steps + 1):
            if history is not None:
                history.append(state)
            if prune.get(done, math.inf) < state.hypotheses.shape[1]:
                slots = state.memory[_ENERGY].argsort(dim=1, stable=True)[:, : prune[done]]
                state = state.keep(slots)
                if history is not None:
                    history[:] = [past.keep(slots) for past in history]
            if done == self.steps or not len(active):
                continue
            everyone = len(active) == count
            before = state if everyone else state[active]
            after = self._step(
                objective, before, observed if everyone else observed[active], done + 1
            )
            change = (after.memory[_ENERGY] - before.memory[_ENERGY]).abs_().amax(1)
            least, most = change.aminmax()
            if everyone and least.item() > tolerance and most.item() < math.inf:
                state = after
                iterations += 1
                continue
            finite = change.isfinite()
            state = _write(state, active[finite], after[finite])
            iterations[active[finite]] += 1
            status[active[~finite]] = Status.NOT_FINITE
            status[active[change <= tolerance]] = Status.CONVERGED
            active = active[finite & (change > tolerance)]

        energy, prediction = state.memory[_ENERGY], state.memory.get(_PREDICTION)
        return Solution(
            State(state.hypotheses, state.latents), energy, status, iterations, prediction
        )

    def _begin(self, objective: FreeEnergy, state: State, observed: Observation) -> State:
        memory = dict(state.memory)
        for name, block in self.blocks.items():
            if name not in state.latents:
                raise InputError(
                    f"This inference moves a latent {name!r}, "
                    f"but the model has only: {', '.join(state.latents)}."
                )
            if isinstance(block.update, Solver):
                fresh = block.update.memory(state.latents[name])
                memory |= {f"{name}/{key}": value for key, value in fresh.items()}
        return self._evaluate(
            objective, State(state.hypotheses, state.latents, memory), observed, 0
        )

    def _step(
        self, objective: FreeEnergy, state: State, observed: Observation, iteration: int
    ) -> State:
        latents, memory = dict(state.latents), dict(state.memory)
        for name, block in self.blocks.items():
            if isinstance(block.update, Solver):
                prefix = f"{name}/"
                own = {k.removeprefix(prefix): v for k, v in memory.items() if k.startswith(prefix)}
                value, own = block.update.step(latents[name], memory[f"∂{name}"], own, iteration)
                latents[name] = block.prior.project(value)
                memory |= {prefix + key: value for key, value in own.items()}
        state = State(state.hypotheses, latents, memory)
        known = memory.get(_PREDICTION)
        for name, block in self.blocks.items():
            if isinstance(block.update, ClosedForm):
                prediction = objective.predict(state, observed) if known is None else known
                value, known = (
                    block.update.solve(name, objective, state, observed, prediction),
                    None,
                )
                state = state.with_latents({name: block.prior.project(value)})
        return self._evaluate(objective, state, observed, iteration)

    def _evaluate(
        self, objective: FreeEnergy, state: State, observed: Observation, iteration: int
    ) -> State:
        """Remember the free energy, and what the next iteration's updates need."""
        moving = [name for name, block in self.blocks.items() if isinstance(block.update, Solver)]
        if self.blocks and not moving:
            prediction = objective.predict(state, observed)
            found = {_ENERGY: objective(state, observed, prediction), _PREDICTION: prediction}
        elif moving and iteration < self.steps:
            energy, gradients = objective.with_gradients(state, observed, moving)
            found = {_ENERGY: energy} | {f"∂{name}": value for name, value in gradients.items()}
        else:
            found = {_ENERGY: objective(state, observed)}
        return State(state.hypotheses, state.latents, state.memory | found)


@contextmanager
def _detached(observed: Observation) -> Iterator[Observation]:
    """Leave the caller's autograd mode, and blank what was not observed so it cannot leak in."""
    with torch.inference_mode(False), torch.no_grad():
        # Tensors made under inference_mode cannot be saved for a backward pass; copies can.
        if observed.mask is None:
            yield Observation(observed.values.clone())
        else:
            yield Observation(observed.values.where(observed.mask, 0), observed.mask.clone())


def _write(state: State, samples: Tensor, rows: State) -> State:
    return state.map(lambda whole, part: whole.index_copy(0, samples, part), rows)


def _trace(history: Sequence[State], objective: FreeEnergy, observed: Observation) -> Trace:
    return Trace(
        {name: torch.stack([s.latents[name] for s in history], 1) for name in history[0].latents},
        torch.stack([state.memory[_ENERGY] for state in history], 1),
        torch.stack([objective.predict(state, observed) for state in history], 1),
    )
