"""The predictive image classifier: restore the input, then read the class from its sparse code."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pplightning.errors import InputError, require_count
from pplightning.inference import (
    Belief,
    Block,
    Engine,
    Generator,
    Likelihood,
    Observation,
    State,
    Status,
    Trace,
)
from pplightning.inference.belief import concatenate
from pplightning.inference.filters import levelled
from pplightning.inference.likelihoods import Gaussian
from pplightning.inference.priors import Sparse
from pplightning.inference.solvers import Euler
from pplightning.networks.head import Head
from pplightning.networks.sparse import SIDE, PatchDictionary
from pplightning.predictors.classifier import GenerativeClassifier, Readout, Stored
from pplightning.predictors.worlds import World
from pplightning.registry import Spec, build, register


class PatchCode(Generator):
    """The dictionary as the engine's generator: the block `code` predicts whitened patches."""

    def __init__(self, dictionary: PatchDictionary) -> None:
        self.dictionary = dictionary

    def guess(self, observed: Observation) -> State:
        return State.of(code=self.dictionary.encode(observed.values)[:, None])

    def generate(self, state: State, observed: Observation) -> Tensor:
        return state.latents["code"] @ self.dictionary.atoms


@register("perception")
class Perception(Stored):
    """What is learnt without labels: a sparse code of patches, and a model of whole images."""

    def __init__(self, inputs: Spec, units: int, sparsity: float, world: Spec) -> None:
        super().__init__(inputs)
        require_count("units", units)
        if len(shape := self.inputs.shape) != 3 or min(shape[1:]) < 2 * SIDE + 2:
            raise InputError(f"This model needs images of at least {2 * SIDE + 2} pixels a side.")
        self.dictionary = PatchDictionary(shape, units, sparsity)
        self.world = build(world, World, inputs=inputs)

    def redrawn(self, images: Tensor, steps: int = 10) -> Tensor:
        """The images as their sparse codes describe them, after `steps` of inference."""
        dictionary = self.dictionary
        patches, mean, contrast = dictionary.normalise(
            dictionary.cut(images).flatten(3).flatten(1, 2)
        )
        blocks = {"code": Block(Sparse(dictionary.sparsity), Euler(0.1))}
        engine = Engine(PatchCode(dictionary), Gaussian(), blocks, steps)
        white = engine.explain(Observation(dictionary.whiten(patches))).prediction[:, 0]
        patches = (white @ dictionary.whitener.inverse() + dictionary.centre) * contrast + mean
        total, cover = (
            functional.fold(p.mT, images.shape[2:], SIDE) for p in (patches, patches**0)
        )
        return total / cover


@register("predictive_readout")
class PredictiveReadout(GenerativeClassifier):
    """The head on the frozen sparse code, averaged over the explanations of a damaged image.

    An image that the first pass explains is read as it is. With `mirrored`, the head also reads the
    mirror image. Logits are multiplied by `sharpness`, which undoes the label smoothing.
    """

    chunk = 64

    def __init__(
        self,
        perception: Spec,
        classes: Sequence[Any],
        head: Spec,
        inference: Spec,
        mirrored: bool,
        sharpness: float,
    ) -> None:
        super().__init__(perception["inputs"], classes, inference)
        self.perception = build(perception, Perception)
        self.perception.spec = perception
        width, self.mirrored, self.sharpness = self.perception.dictionary.width, mirrored, sharpness
        self.standardise = nn.BatchNorm1d(width, eps=1e-4, affine=False)
        self.head = Head(width, len(classes), **head)

    def parts(self) -> tuple[Generator, Likelihood]:
        return self.perception.world.generator, self.perception.world.likelihood

    def forward(self, images: Tensor) -> Tensor:
        """The feed-forward pass's logits."""
        return self.head(self.standardise(self.perception.dictionary(levelled(images))))

    def _answer(self, images: Tensor) -> Tensor:
        logits = (self(images) + self(images.flip(3))) / 2 if self.mirrored else self(images)
        return (self.sharpness * logits).softmax(1)

    @property
    def levels(self) -> bool:
        return True

    def probabilities(self, state: State, free_energy: Tensor, observed: Observation) -> Tensor:
        restored = self.perception.world.restored(state, observed)
        answers = self._answer(restored.flatten(0, 1)).unflatten(0, restored.shape[:2])
        return self.averaged(answers, free_energy)

    def _damaged(self, observed: Observation) -> Tensor:
        return self.perception.world.damaged(observed) & (self.inference["steps"] > 0)

    def _first_pass(self, observed: Observation) -> tuple[Engine, State]:
        engine = self.engine
        return replace(engine, steps=0), engine.generator.guess(observed)

    def read(self, observed: Observation) -> Readout:
        damaged, parts = self._damaged(observed), []
        if not damaged.all():
            clean = observed[~damaged]
            engine, guess = self._first_pass(clean)
            parts.append(
                Readout(self._answer(clean.values), engine.solve(clean, guess).free_energy[:, 0])
            )
        if damaged.any():
            parts.append(super().read(observed[damaged]))
        both, back = concatenate(parts), damaged.cpu().int().argsort(stable=True).argsort()
        assert both.free_energy is not None
        return Readout(both.probabilities[back], both.free_energy[back])

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        if start is not None:
            return super().believe(observed, start, trace)
        runs, first = [], 0
        with self.evaluating():
            for damaged, run in groupby(self._damaged(observed).tolist()):
                part = observed[first : (first := first + len(list(run)))]
                runs.append(
                    super().believe(part, None, trace) if damaged else self._stays(part, trace)
                )
        return concatenate(runs, self.device)

    def _stays(self, observed: Observation, trace: bool) -> Belief:
        """The first pass, repeated over inference's number of hypotheses and iterations."""
        engine, guess = self._first_pass(observed)
        count = min([engine.start.hypotheses, *(kept for _, kept in engine.prune)])
        slots = guess.hypotheses.new_zeros(len(observed), count)
        belief = engine.explain(observed, guess.keep(slots))
        answer = self._answer(observed.values)

        def lasting(values: Tensor) -> Tensor:
            return values[:, None].expand(-1, self.inference["steps"] + 1, *values.shape[1:])

        latents = {name: lasting(value) for name, value in belief.latents.items()}
        path = Trace(latents, *map(lasting, (belief.free_energy, belief.prediction, answer)))
        status = torch.full_like(belief.status, Status.CONVERGED)
        return replace(belief, status=status, probabilities=answer, trace=path if trace else None)
