"""What the few-shot experts of sequences and of images share."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import (
    Belief,
    Deformation,
    Engine,
    FreeEnergy,
    Generator,
    Observation,
    State,
    Trace,
)
from pplightning.inference.belief import Solution
from pplightning.inference.starts import Bank
from pplightning.inputs.base import take
from pplightning.models import storage
from pplightning.models.classifier import GenerativeClassifier, Readout, label_array
from pplightning.registry import Spec


class Exemplars(Generator):
    """Each hypothesis is one stored example, and predicts that example."""

    def __init__(self, examples: Tensor) -> None:
        self.examples = examples

    def draws(self, count: int, random: torch.Generator | None = None) -> State:
        numbers = torch.arange(len(self.examples), device=self.examples.device)
        return State(numbers.expand(count, -1), {})

    def guess(self, observed: Observation) -> State:
        return self.draws(len(observed))

    def generate(self, state: State, observed: Observation) -> Tensor:
        chosen = self.examples.index_select(0, state.hypotheses.flatten())
        return chosen.unflatten(0, state.hypotheses.shape)


@dataclass(frozen=True)
class Verdict:
    """The outcome of the experts' competition for one chunk."""

    energy: Tensor  # (sample, class)
    solution: Solution  # of the exemplars that survived pruning
    weights: Tensor  # (sample, survivor): each one's part in its class's explanation
    starts: State  # (sample, class): each class's best stored prediction


class FewShotExperts(GenerativeClassifier):
    """An expert is its class's exemplars, so adding one changes no other.

    Inference runs on a small view of the input. A `Belief` has one hypothesis a class, in the order
    of `classes`, redrawn at the input's full size. A class that was pruned shows its start.
    """

    MOST: ClassVar[int]  # exemplars kept a class
    CHOICES: ClassVar[Sequence[Spec]] = ({},)  # settings for the fit to choose from, usual first
    SHARPNESS: ClassVar[float]  # the median of the prior on the inverse temperature
    exemplars: Tensor  # (exemplar, *input)
    owners: Tensor  # (exemplar,): the class of each
    sharpness: Tensor  # p(class | x) = softmax(−sharpness · F)
    threshold: Tensor  # of the unknown score

    def __init__(self, inputs: Spec, classes: Sequence[Any], size: int, inference: Spec) -> None:
        super().__init__(inputs, classes, inference)
        self.register_buffer("exemplars", torch.zeros(size, *self.inputs.shape))
        self.register_buffer("owners", torch.zeros(size, dtype=torch.long))
        self.register_buffer("sharpness", torch.tensor(self.SHARPNESS))
        self.register_buffer("threshold", torch.tensor(torch.inf))

    @classmethod
    @abstractmethod
    def specify(cls, inputs: Spec, classes: int, shots: int, settings: Spec) -> Spec:
        """The model's spec, less its classes and size, for about `shots` examples a class."""

    @abstractmethod
    def estimate(self) -> None:
        """Estimate from the exemplars what all experts share."""

    @abstractmethod
    def compete(self, observed: Observation) -> Verdict: ...

    @abstractmethod
    def deformations(self) -> Sequence[Deformation]:
        """Those that redraw an explanation at full size."""

    def match(self, view: Observation) -> tuple[Engine, Bank, Tensor, Tensor]:
        """Each exemplar's best stored prediction: its free energy and its draw."""
        engine = self.engine
        if not isinstance(engine.start, Bank):
            raise InputError("Few-shot experts need an inference that starts from a bank.")
        return engine, engine.start, *engine.start.match(engine.objective, view)

    def by_class(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """(sample, exemplar) → (sample, class, member), padded with ∞; and the members' numbers."""
        members = self.derived("members", self._members)
        return functional.pad(values, (0, 1), value=torch.inf)[:, members], members

    def _members(self) -> Tensor:
        groups = self.owners.argsort(stable=True).split(self.owners.bincount().tolist())
        return torch.nn.utils.rnn.pad_sequence(list(groups), True, len(self.owners))

    def probabilities(self, state: State, free_energy: Tensor, observed: Observation) -> Tensor:
        return (-self.sharpness * free_energy).softmax(1)

    def read(self, observed: Observation) -> Readout:
        verdict = self.compete(observed)
        score = unknown_score(verdict.energy)
        probabilities = self.probabilities(verdict.starts, verdict.energy, observed)
        return Readout(probabilities, verdict.energy.amin(1), score, score > self.threshold)

    def unknown_score(self, x: Any) -> np.ndarray:
        """Higher for an input that the experts explain worse, and less decisively."""
        return np.asarray(self.classify(x).unknown_score)

    def is_unknown(self, x: Any) -> np.ndarray:
        """Whether the score is above that of 95% of the held-out training examples."""
        return np.asarray(self.classify(x).unknown)

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        if start is not None:
            raise InputError("Few-shot experts always start from their bank.")
        with self.evaluating():
            if not trace:
                return self._redrawn(observed)
            course = []
            for steps in range(self.inference["steps"] + 1):
                with self.inferring(steps=steps):
                    course.append(self._redrawn(observed))

        def along(name: str) -> Tensor:
            return torch.stack([getattr(belief, name) for belief in course], 1)

        latents = {k: torch.stack([b.latents[k] for b in course], 1) for k in course[0].latents}
        path = Trace(latents, along("free_energy"), along("prediction"), along("probabilities"))
        return replace(course[-1], trace=path)

    def _redrawn(self, observed: Observation) -> Belief:
        verdict, count = self.compete(observed), len(self.classes)
        survivors = verdict.solution.state
        slots = survivors.map(lambda *parts: torch.cat(parts, 1), verdict.starts)
        shares = functional.one_hot(self.owners[survivors.hypotheses], count).mT
        pruned = torch.diag_embed(~shares.any(2))
        shares = torch.cat([shares * verdict.weights[:, None], pruned], 2)  # (sample, class, slot)
        full_size = FreeEnergy(
            Exemplars(self.exemplars), self.engine.likelihood, {}, self.deformations()
        )
        predictions = full_size.predict(slots, observed)
        prediction = (shares @ predictions.flatten(2)).unflatten(2, predictions.shape[2:])
        leaders = slots.keep(shares.argmax(2))
        error = observed.error(prediction)
        # Each explanation's precision is inferred from its own errors.
        variance = observed.total(error.square()) / observed.count() + 1e-6
        precision = (1 / variance).view(*variance.shape, *[1] * (error.ndim - 2)).expand_as(error)
        return Belief(
            observed=observed.values if observed.mask is None else observed.values * observed.mask,
            hypotheses=torch.arange(count, device=self.device).expand(len(observed), -1),
            latents=leaders.latents | {"exemplar": leaders.hypotheses},
            prediction=prediction,
            error=error,
            precision=observed.masked(precision),
            free_energy=verdict.energy,
            status=verdict.solution.status,
            iterations=verdict.solution.iterations,
            probabilities=self.probabilities(leaders, verdict.energy, observed),
        )

    def add_class(self, label: Any, examples: Any) -> Self:
        """Learn one more class from its examples alone. It comes last in `classes`."""
        label = label.item() if isinstance(label, np.generic) else label
        if str(label) in map(str, self.classes.tolist()):
            raise InputError(f"The model already has the class {label!r}.")
        classes = label_array([*self.classes.tolist(), label])
        samples, _ = self.inputs.check(examples)
        with torch.inference_mode(False):
            new = self.inputs.observe(take(samples, kept(len(samples), self.MOST))).values
            self.exemplars = torch.cat([self.exemplars, new.to(self.device)])
            self.owners = functional.pad(self.owners, (0, len(new)), value=len(self.classes))
        self.classes = classes
        self.spec = self.spec | {"classes": classes.tolist(), "size": len(self.owners)}
        self.forget_derived()
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, path)


def mixture(errors: Tensor, costs: Tensor, labels: Tensor, overlap: float) -> tuple[Tensor, Tensor]:
    """Mix the survivors of each class: min wᵀ G w over weights that sum to 1, in closed form.

    G holds the products of their `errors` (sample, survivor, values), scaled by `overlap` off the
    diagonal, with `costs` added on it. Each survivor gets its class's log minimum and its weight.
    """
    same = (labels[:, :, None] == labels[:, None]).to(errors)
    shrink = overlap + (1 - overlap) * torch.eye(labels.shape[1]).to(errors)
    gram = (errors @ errors.mT + torch.diag_embed(costs)) * same * shrink
    weights = torch.linalg.solve_ex(gram, torch.ones_like(costs)[..., None]).result
    least = 1 / (same @ weights)[..., 0]
    return least.log(), weights[..., 0] * least


def kept(count: int, most: int) -> np.ndarray:
    """Which of a class's examples become exemplars: all, or the same random `most` every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def unknown_score(energy: Tensor) -> Tensor:
    """F₁ − (F₂ − F₁) / 2, from the two lowest class energies: (sample, class) → (sample,)."""
    lowest = energy.topk(min(2, energy.shape[1]), largest=False).values
    return 1.5 * lowest[:, 0] - 0.5 * lowest[:, -1]
