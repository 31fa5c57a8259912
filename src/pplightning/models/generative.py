"""Classifiers that infer explanations of the input, and read the class from those."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import (
    Account,
    Belief,
    Engine,
    Generator,
    Inference,
    Likelihood,
    Observation,
    Solution,
    State,
    Term,
)
from pplightning.inference.belief import concatenate
from pplightning.inference.filters import levelled
from pplightning.models.classifier import Classifier, Readout, require_finite
from pplightning.registry import Spec

if TYPE_CHECKING:
    from pplightning.report.content import Look, Picture

T = TypeVar("T")


class GenerativeClassifier(Classifier):
    """Reads the class from the explanations that the engine finds.

    A subclass has a `generator` and a `likelihood`, or `terms`, or both. Unless it has its own
    `read_out`, the hypotheses are the classes, and the lowest free energy wins. `inference`
    describes the engine, as a file of `conf/inference` does.
    """

    generator: Generator
    likelihood: Likelihood
    hypotheses_are_classes = True
    THRESHOLD = 1.0  # of the unknown score, until the model is calibrated

    def __init__(self, inputs: Spec, classes: Sequence[Any], inference: Spec) -> None:
        super().__init__(inputs, classes)
        self.inference = Inference.of(inference)
        self._derived: dict[object, Any] = {}

    def parts(self, name: str | None) -> tuple[Generator, Likelihood] | tuple[()]:
        """The generator that an inference names, with its likelihood."""
        if name is not None:
            raise InputError(f"A {self.spec['part']} model has no generator {name!r}.")
        return (self.generator, self.likelihood) if hasattr(self, "generator") else ()

    def terms(self) -> dict[str, Term]:
        """Further terms of the free energy, by name."""
        return {}

    def at_rest(self, observed: Observation) -> Tensor | None:
        """Which samples the first pass settles, so that they need no inference: (sample,)."""
        return None

    def read_out(self, solution: Solution, observed: Observation) -> Tensor:
        """p(class | x) = softmax(−F), before calibration: (sample, class)."""
        none = solution.free_energy.new_zeros(len(observed), len(self.classes))
        return none.scatter_add(1, solution.state.hypotheses, (-solution.free_energy).softmax(1))

    def strangeness(self, solution: Solution, observed: Observation) -> Tensor:
        """The unknown score: the best explanation's squared error over a constant's, (sample,).

        It is about 1 or more for noise, which nothing explains, and also for a blank or a still
        input, which a constant explains. Each value is weighted by its precision.
        """
        state, slots = solution.state, solution.free_energy.argmin(1)
        # The hypotheses are then independent, so only the best one has to be predicted again.
        if not self.hypotheses_are_classes:
            state, slots = state.keep(slots[:, None]), 0 * slots
        account = self.judged(state, observed)
        assert account.error is not None
        trust = account.precision
        trust = observed.masked(torch.ones_like(account.error)) if trust is None else trust
        rows = torch.arange(len(slots), device=slots.device)
        # An image that is read row by row still has one level for each colour.
        shape = len(slots), getattr(self.inputs, "channels", observed.values.shape[1]), -1
        best = account.error[rows, slots], trust[rows, slots], observed.values
        error, trust, x = (values.reshape(shape) for values in best)
        trust = trust / trust.sum((1, 2), keepdim=True)
        level = (trust * x).sum(2, keepdim=True) / trust.sum(2, keepdim=True).clamp(min=1e-12)
        ours, plain = ((trust * e.square()).sum((1, 2)) + 1e-6 for e in (error, x - level))
        return ours / plain

    def judged(self, state: State, observed: Observation) -> Account:
        """The errors that the unknown score is made of."""
        return self.engine.objective.first.account(state, observed)

    def views(self, belief: Belief) -> dict[str, Tensor]:
        """Further images to show beside a belief, such as what a head was given."""
        return {}

    def reasons(self, belief: Belief, look: "Look") -> list["Picture"]:
        """The method's own figures of one sample's belief, beside those that every model gets."""
        return []

    def derived(self, name: object, compute: Callable[[], T]) -> T:
        """The result of `compute`, cached under `name` if the model's weights are frozen."""
        key = (name, self.device)
        if key not in self._derived:
            with torch.inference_mode(False), torch.no_grad():
                value = compute()
            if any(parameter.requires_grad for parameter in self.parameters()):
                return value
            self._derived[key] = value
        return self._derived[key]

    def forget_derived(self) -> None:
        """Empty the cache of `derived`. Call it after changing the model."""
        self._derived = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_derived": {}}

    def using(self, inference: Spec | None = None, /, **changes: Any) -> Self:
        """The same weights under another `inference`, or with some settings of it changed."""
        twin = copy.copy(self)
        usual = vars(self.inference) if inference is None else inference
        twin.inference, twin._derived = Inference.of(usual | changes), self._derived
        return twin

    @property
    def engine(self) -> Engine:
        """The engine that `inference` describes, built on first use."""
        chosen = self.inference

        def adjusted() -> Engine:
            # Engines that differ only in these settings share their parts, which are slow to build.
            shared = replace(chosen, steps=0, precisions={}, first_pass=0)
            engine = self.derived(
                ("parts", repr(shared)),
                lambda: shared.engine(*self.parts(chosen.generator), terms=self.terms()),
            )
            return replace(engine, steps=chosen.steps, precisions=chosen.precisions)

        return self.derived(repr(chosen), adjusted)

    def prepared(self, observed: Observation) -> Observation:
        if self.inference.level and len(self.inputs.shape) == 3:
            return replace(observed, values=levelled(observed.values, observed.mask))
        return observed

    def _probabilities(self, solution: Solution, observed: Observation) -> Tensor:
        return self.calibration.sharpened(self.read_out(solution, observed))

    def read(self, observed: Observation, unknown: bool = True) -> Readout:
        solution = self.engine.solve(observed, at_rest=self.at_rest(observed))
        return self.verdict(solution, observed, unknown)

    def verdict(self, solution: Solution, observed: Observation, unknown: bool = True) -> Readout:
        """The answers, read from where inference ended. `unknown` adds the unknown score."""
        probabilities, energy = (
            self._probabilities(solution, observed),
            solution.free_energy.amin(1),
        )
        if not unknown:
            return Readout(probabilities, energy)
        score, limit = self.strangeness(solution, observed), self.calibration.threshold
        flagged = score >= (self.THRESHOLD if limit is None else limit)
        return Readout(probabilities, energy, score, flagged)

    def predict_proba(self, x: Any) -> np.ndarray:
        return self._by_chunks(partial(self.read, unknown=False), x, None).probabilities.numpy()

    def unknown_score(self, x: Any) -> np.ndarray:
        """Higher for an input that is less like any class."""
        return np.asarray(self.classify(x).unknown_score)

    def is_unknown(self, x: Any) -> np.ndarray:
        """Whether each input's unknown score is past the model's threshold."""
        return np.asarray(self.classify(x).unknown)

    def explain(
        self, x: Any, mask: Any = None, trace: bool = False, start: Belief | None = None
    ) -> Belief:
        """Why each sample gets its class. `mask` is true where the input was observed.

        With `start`, inference goes on from that belief, which may be about other inputs.
        """
        if start is not None and len(start.observed) != len(x):
            raise InputError(f"There are {len(x)} samples, but {len(start.observed)} beliefs.")
        beliefs, done = [], 0
        for chunk in self.observe(x, mask):
            rows = slice(done, done + len(chunk))
            held = None if start is None else start.state[rows].map(lambda t: t.to(self.device))
            beliefs.append(concatenate([self.believe(chunk, held, trace)]))
            done += len(chunk)
        return concatenate(beliefs)

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        """Explain one preprocessed chunk, optionally from a state already held."""
        # Inference from a given state is read without the first pass, which would show the new
        # input's class before the belief had moved.
        model = self if start is None else self.using(first_pass=0)
        with self.evaluating():
            engine, resting = self.engine, self.at_rest(observed) if start is None else None
            solution = engine.solve(observed, start, trace, resting)
            belief = engine.belief(solution, observed)
            answers = [model._probabilities(s, observed) for s in solution.history or [solution]]
        path = belief.trace and replace(belief.trace, probabilities=torch.stack(answers, 1))
        return replace(belief, probabilities=answers[-1], trace=path)

    def read_with_trace(self, observed: Observation) -> tuple[Readout, Belief]:
        """Classify and explain one preprocessed chunk, by a single inference."""
        belief = self.believe(observed, trace=True)
        energies = {name: a.energy for name, a in belief.terms.items() if a.energy is not None}
        end = Solution(belief.state, belief.free_energy, belief.status, belief.iterations, energies)
        with self.evaluating():
            readout = self.verdict(end, observed)
        return require_finite(concatenate([readout])), concatenate([belief])
