"""The predictive image classifier: restore the input, then read the class from its sparse code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from torch import Tensor, nn

from pplightning.errors import InputError, require_count
from pplightning.inference import (
    Account,
    Belief,
    Generator,
    Likelihood,
    Observation,
    Solution,
    State,
)
from pplightning.inference.belief import map_tensors
from pplightning.inference.filters import levelled
from pplightning.methods.predictive.readers import Reader
from pplightning.methods.predictive.restoration import Restoration
from pplightning.methods.predictive.sparse_code import ISTA, PatchErrors, Patches
from pplightning.methods.predictive.worlds import World
from pplightning.models.readout import HeadReadout
from pplightning.models.stored import Stored
from pplightning.networks.head import Head
from pplightning.networks.sparse import SIDE, PatchDictionary
from pplightning.registry import Spec, build, register


@register("perception")
class FirstStage(Stored):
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
    """The head on a reader's features, averaged over the explanations of a damaged image.

    An image that the first pass explains is read as it is. With `mirrored`, the head also reads the
    mirror image. Logits are multiplied by `sharpness`, which undoes the label smoothing. The
    generator is the world's or, if the inference names it, the `sparse_code` itself.
    """

    def __init__(
        self,
        perception: Spec,
        classes: Sequence[Any],
        head: Spec,
        inference: Spec,
        mirrored: bool,
        sharpness: float = 1.0,
        reader: Spec | None = None,
    ) -> None:
        super().__init__(perception["inputs"], classes, inference)
        self.perception = build(perception, FirstStage)
        self.perception.spec = perception
        dictionary = self.perception.dictionary
        self.reader = build(reader or {"part": "pooled_code"}, Reader, dictionary=dictionary)
        width, self.mirrored, self.sharpness = self.reader.width, mirrored, sharpness
        self.standardise = nn.BatchNorm1d(width, eps=1e-4, affine=False)
        self.head = Head(width, len(classes), **head)

    def parts(self, name: str | None) -> tuple[Generator, Likelihood] | tuple[()]:
        if name == "sparse_code":
            patches = Patches(self.perception.dictionary, self.inputs.shape)
            return patches, PatchErrors(patches)
        world = self.perception.world
        return (world.generator, world.likelihood) if name is None else super().parts(name)

    def imagining(self) -> Self:
        return self if self.perception.world.imagines else self.using(ISTA, steps=10)

    def prepared(self, observed: Observation) -> Observation:
        return replace(observed, values=levelled(observed.values, observed.mask))

    def features(self, images: Tensor) -> Tensor:
        return self.reader(levelled(images), self.perception.dictionary)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.standardise(self.features(images)))

    def restoration(self) -> Restoration:
        """Its restoration alone, to stand in front of any other classifier of such images."""
        return Restoration(self.perception.world, self.inference)

    def _read(self, images: Tensor) -> Tensor:
        logits = (self(images) + self(images.flip(3))) / 2 if self.mirrored else self(images)
        return self.sharpness * logits

    def first_pass(self, observed: Observation) -> Tensor:
        return observed.once(self.head, lambda: self._read(observed.values))

    def _excess(self, observed: Observation) -> Tensor:
        world = self.perception.world
        return observed.once(world, lambda: world.excess(observed.values))

    def soundness(self, observed: Observation) -> Tensor:
        """1 at the world's limits, so that the answer does not jump where inference sets in."""
        return (1 + self._excess(observed)) ** -4

    def at_rest(self, observed: Observation) -> Tensor | None:
        if not self.inference.steps or self.inference.generator:
            return None
        sound = self._excess(observed) == 0
        return sound if observed.mask is None else sound & observed.mask.flatten(1).all(1)

    def read_out(self, solution: Solution, observed: Observation) -> Tensor:
        """Where inference took no step, the first pass's answer stands."""
        if (inferred := solution.iterations > 0).all():
            return super().read_out(solution, observed)
        answers = observed.values.new_empty(len(observed), len(self.classes))
        answers[~inferred] = self._read(observed.values[~inferred]).softmax(1)
        if inferred.any():
            moved = map_tensors(lambda tensor: tensor[inferred], replace(solution, history=()))
            answers[inferred] = super().read_out(moved, observed[inferred])
        return answers

    def judged(self, state: State, observed: Observation) -> Account:
        """The error of each value, had the prediction been made without it."""
        account = super().judged(state, observed)
        if self.inference.generator or account.error is None:
            return account
        return replace(account, error=account.error / (1 - self.perception.world.leverage(state)))

    def _restored(self, state: State, observed: Observation) -> Tensor:
        if self.inference.generator:
            return self.engine.objective.generator.generate(state, observed)
        return self.perception.world.restored(state, observed)

    def logits(self, state: State, observed: Observation) -> Tensor:
        restored = self._restored(state, observed)
        logits = self.perception.world.reading(restored.flatten(0, 1), self._read)
        return logits.unflatten(0, restored.shape[:2])

    def views(self, belief: Belief) -> dict[str, Tensor]:
        belief, views = map_tensors(lambda tensor: tensor.to(self.device), belief), {}
        read = belief.observed
        if belief.iterations.any():
            views["restored"] = read = belief.best(self._restored(belief.state, Observation(read)))
        redrawn = self.using(ISTA, steps=10).engine.explain(Observation(read)).prediction[:, 0]
        return views | {"its sparse code": redrawn}
