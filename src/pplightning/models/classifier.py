"""What every trained classifier offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pplightning.errors import InputError
from pplightning.inference import Belief, Engine, Generator, Likelihood, Observation, State
from pplightning.inference.belief import concatenate
from pplightning.inference.filters import levelled
from pplightning.inputs.base import Inputs
from pplightning.registry import Spec, build

T = TypeVar("T")


@dataclass(frozen=True)
class Readout:
    probabilities: Tensor  # (sample, class)
    free_energy: Tensor | None = None  # (sample,): that of the best explanation
    unknown_score: Tensor | None = None  # (sample,): how unlike every class it is
    unknown: Tensor | None = None  # (sample,): whether that is past the model's threshold


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """Labels as they were given: NumPy would turn numbers among text into text."""
    for label in labels:
        if not isinstance(label, str | int | float):
            raise InputError(f"A label is text or a number, not {label!r}.")
    return np.array(labels, object if len({type(label) for label in labels}) > 1 else None)


class Stored(nn.Module):
    """A model that a checkpoint can hold: `spec` rebuilds it, and its state dict fills it."""

    spec: Spec

    def __init__(self, inputs: Spec) -> None:
        super().__init__()
        self.inputs = build(inputs, Inputs)

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device


class Classifier(Stored, ABC):
    """Takes raw input, as NumPy arrays, and names its class."""

    chunk = 256  # samples at a time; memory depends on this, and results do not

    def __init__(self, inputs: Spec, classes: Sequence[Any]) -> None:
        super().__init__(inputs)
        self.classes = label_array(classes)

    @abstractmethod
    def read(self, observed: Observation) -> Readout:
        """Classify one preprocessed chunk."""

    def predict(self, x: Any) -> np.ndarray:
        """The most probable label of each sample."""
        return self.classes[self.predict_proba(x).argmax(1)]

    def predict_proba(self, x: Any) -> np.ndarray:
        """(sample, class), in the order of `classes`."""
        return self.classify(x).probabilities.numpy()

    def classify(self, x: Any, mask: Any = None) -> Readout:
        """Class probabilities and, from a generative model, the free energy."""
        with self.evaluating():
            readout = concatenate([self.read(chunk) for chunk in self.observe(x, mask)])
        for bad in readout.probabilities.isnan().any(1).nonzero()[:1]:
            raise InputError(f"The model's output for sample {int(bad)} is not finite.")
        return readout

    def explain(self, x: Any, mask: Any = None, trace: bool = False) -> Belief:
        raise InputError(f"A {self.spec['part']} model is not generative, so it cannot explain.")

    def observe(self, x: Any, mask: Any = None) -> Iterator[Observation]:
        """Check raw input, then preprocess it chunk by chunk onto the model's device."""
        samples, masks = self.inputs.check(x, mask)
        device = self.device
        for first in range(0, len(samples), self.chunk):
            rows = slice(first, first + self.chunk)
            chunk = self.inputs.observe(samples[rows], None if masks is None else masks[rows])
            seen = None if chunk.mask is None else chunk.mask.to(device)
            if seen is not None:
                for blank in (~seen.flatten(1).any(1)).nonzero()[:1]:
                    raise InputError(f"Sample {first + int(blank)} has no observed value.")
            yield Observation(chunk.values.to(device), seen)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout, no moving statistics and full precision, whatever the caller is doing."""
        training = [module for module in self.modules() if module.training]
        for module in training:
            module.training = False
        try:
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            for module in training:
                module.training = True


class GenerativeClassifier(Classifier):
    """Reads the class from the explanations that the engine finds.

    `inference` describes the engine, as a file of `conf/inference` does, and may be replaced.
    """

    generator: Generator
    likelihood: Likelihood

    def __init__(self, inputs: Spec, classes: Sequence[Any], inference: Spec) -> None:
        super().__init__(inputs, classes)
        self.inference = inference
        self._derived: dict[object, Any] = {}

    def parts(self) -> tuple[Generator, Likelihood]:
        return self.generator, self.likelihood

    def derived(self, name: object, compute: Callable[[], T]) -> T:
        """Something computed from the model, kept for as long as the model cannot change."""
        key = (name, self.device)
        if key not in self._derived:
            with torch.inference_mode(False), torch.no_grad():
                value = compute()
            if any(parameter.requires_grad for parameter in self.parameters()):
                return value
            self._derived[key] = value
        return self._derived[key]

    def forget_derived(self) -> None:
        self._derived = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_derived": {}}

    @abstractmethod
    def probabilities(self, state: State, free_energy: Tensor, observed: Observation) -> Tensor:
        """The read-out: (sample, class)."""

    @property
    def levels(self) -> bool:
        """Whether images are stretched to span [0, 1] before they are explained."""
        return self.inference.get("level", False) and len(self.inputs.shape) == 3

    def observe(self, x: Any, mask: Any = None) -> Iterator[Observation]:
        for chunk in super().observe(x, mask):
            yield (
                replace(chunk, values=levelled(chunk.values, chunk.mask)) if self.levels else chunk
            )

    @property
    def engine(self) -> Engine:
        if self.inference.get("sparse_code"):
            raise InputError("inference=sparse_code needs a predictive model.")
        # Engines that differ only in their number of steps share their parts, a bank among them.
        shared = self.inference | {"steps": 0}
        engine = self.derived(repr(shared), lambda: Engine.from_spec(shared, *self.parts()))
        return replace(engine, steps=self.inference["steps"])

    @contextmanager
    def inferring(self, **settings: Any) -> Iterator[None]:
        """Change some of the inference's settings for a while."""
        usual, self.inference = self.inference, self.inference | settings
        try:
            yield
        finally:
            self.inference = usual

    def read(self, observed: Observation) -> Readout:
        solution = self.engine.solve(observed)
        energy = solution.free_energy
        return Readout(self.probabilities(solution.state, energy, observed), energy.amin(1))

    def explain(self, x: Any, mask: Any = None, trace: bool = False) -> Belief:
        """Why each sample gets its class. `mask` is true where the input was observed."""
        return concatenate([self.believe(chunk, trace=trace) for chunk in self.observe(x, mask)])

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        """Explain one preprocessed chunk, optionally from a belief already held."""
        with self.evaluating():
            belief = self.engine.explain(observed, start, trace)

            def read_out(latents: dict[str, Tensor], energy: Tensor) -> Tensor:
                return self.probabilities(State(belief.hypotheses, latents), energy, observed)

            belief = replace(belief, probabilities=read_out(belief.latents, belief.free_energy))
            if (path := belief.trace) is None:
                return belief
            along = [
                read_out({name: value[:, step] for name, value in path.latents.items()}, energy)
                for step, energy in enumerate(path.free_energy.unbind(1))
            ]
            return replace(belief, trace=replace(path, probabilities=torch.stack(along, 1)))
