"""The predictive image classifier: restore the input, then read the class from its sparse code."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from pplightning.errors import InputError, require_count
from pplightning.inference import (
    Belief,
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
from pplightning.methods.predictive.sparse_code import sparse_engine
from pplightning.methods.predictive.worlds import World
from pplightning.models.classifier import Readout, Stored
from pplightning.models.readout import HeadReadout
from pplightning.networks.head import Head
from pplightning.networks.sparse import SIDE, PatchDictionary
from pplightning.registry import Spec, build, register

_TURNED_SHARE = 2 / 3  # of the logits; the rest allows for a slanted object in an upright image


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


@register("predictive_readout")
class PredictiveReadout(HeadReadout):
    """The head on the frozen sparse code, averaged over the explanations of a damaged image.

    An image that the first pass explains is read as it is. With `mirrored`, the head also reads the
    mirror image. Logits are multiplied by `sharpness`, which undoes the label smoothing. With the
    inference's `sparse_code`, that code itself takes the world's place.
    """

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

    @property
    def engine(self) -> Engine:
        if not self.inference.get("sparse_code"):
            return super().engine
        return self._sparse(self.inference["steps"])

    def _sparse(self, steps: int) -> Engine:
        dictionary, shape = self.perception.dictionary, self.inputs.shape
        engine = self.derived("sparse", lambda: sparse_engine(dictionary, shape, 0))
        return replace(engine, steps=steps)

    @property
    def morphing(self) -> Spec:
        return {} if self.perception.world.imagines else {"sparse_code": True}

    @property
    def levels(self) -> bool:
        return True

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.standardise(self.perception.dictionary(levelled(images))))

    def first_pass(self, images: Tensor) -> Tensor:
        logits = (self(images) + self(images.flip(3))) / 2 if self.mirrored else self(images)
        return self.sharpness * logits

    def soundness(self, images: Tensor) -> Tensor:
        """1 at the world's limits, so that the answer does not jump where inference sets in."""
        return (1 + self.perception.world.excess(images)) ** -4

    def _restored(self, state: State, observed: Observation) -> Tensor:
        if self.inference.get("sparse_code"):
            return self.engine.generator.generate(state, observed)
        return self.perception.world.restored(state, observed)

    def logits(self, state: State, observed: Observation) -> Tensor:
        restored = self._restored(state, observed)
        logits = self.first_pass(images := restored.flatten(0, 1))
        if found := self.perception.world.upright(images):
            turned, upright = found
            logits[turned] = logits[turned].lerp(self.first_pass(upright), _TURNED_SHARE)
        return logits.unflatten(0, restored.shape[:2])

    def views(self, belief: Belief) -> dict[str, Tensor]:
        read, views = belief.observed.to(self.device), {}
        if belief.iterations.any():
            state = State(belief.hypotheses, belief.latents).map(lambda t: t.to(self.device))
            views["restored"] = read = belief.best(self._restored(state, Observation(read)))
            if found := self.perception.world.upright(read):
                views["turned back"] = read = read.index_put((found[0],), found[1])
        redrawn = self._sparse(10).explain(Observation(read)).prediction[:, 0]
        return views | {"its sparse code": redrawn}

    def _damaged(self, observed: Observation) -> Tensor:
        everything = bool(self.inference.get("sparse_code"))
        unusual = self.perception.world.damaged(observed) | everything
        return unusual & (self.inference["steps"] > 0)

    def _unmoved(self, observed: Observation) -> tuple[Engine, State, Tensor]:
        """An engine that takes no step, its guess, and the first pass's probabilities."""
        engine, answer = replace(self.engine, steps=0), self.first_pass(observed.values).softmax(1)
        return engine, engine.generator.guess(observed), answer

    def read(self, observed: Observation) -> Readout:
        damaged, parts = self._damaged(observed), []
        if not damaged.all():
            clean = observed[~damaged]
            engine, guess, answer = self._unmoved(clean)
            parts.append(Readout(answer, engine.solve(clean, guess).free_energy[:, 0]))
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
        engine, guess, answer = self._unmoved(observed)
        count = min([engine.start.hypotheses, *(kept for _, kept in engine.prune)])
        slots = guess.hypotheses.new_zeros(len(observed), count)
        belief = engine.explain(observed, guess.keep(slots))

        def lasting(values: Tensor) -> Tensor:
            return values[:, None].expand(-1, self.inference["steps"] + 1, *values.shape[1:])

        latents = {name: lasting(value) for name, value in belief.latents.items()}
        path = Trace(latents, *map(lasting, (belief.free_energy, belief.prediction, answer)))
        status = torch.full_like(belief.status, Status.CONVERGED)
        return replace(belief, status=status, probabilities=answer, trace=path if trace else None)
