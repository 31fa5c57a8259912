"""Trained predictive coding networks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from pplightning.errors import InputError
from pplightning.inference import Engine, Observation, Solution, State, Term
from pplightning.methods.pcn.hierarchy import Hierarchy, Relaxation
from pplightning.methods.pcn.inversion import inverted
from pplightning.models.classifier import Classifier, Readout
from pplightning.models.generative import GenerativeClassifier
from pplightning.networks import described
from pplightning.networks.stacks import Stack
from pplightning.registry import Spec, build, construct, register

__all__ = ["Bidirectional", "Upward", "described"]

Network = nn.Sequential | Spec  # or the spec of a Stack
_SHOWN = 8  # the most layers whose images are drawn


def _network(given: Network, inputs: Sequence[int], outputs: Sequence[int]) -> nn.Sequential:
    if isinstance(given, nn.Sequential):
        return given
    return build(given, Stack).network(inputs, outputs)


class Layered(Classifier):
    """A classifier made of blocks. Its inputs' shape may be () until it has seen a batch."""

    network: nn.Sequential
    hierarchy: Hierarchy

    def measure(self) -> None:
        if self.inputs.shape:
            with self.evaluating():
                x = next(self.parameters()).new_zeros(2, *self.inputs.shape)
                self.hierarchy.measure(x, len(self.classes))

    def forward(self, x: Tensor) -> Tensor:
        """The forward pass's logits: (sample, *input) → (sample, class)."""
        return self.hierarchy.output.logits(self.network(x))

    def _spread(self) -> list[int]:
        """The numbers of the layers to draw, evenly spread over the network."""
        depth = self.hierarchy.depth
        return sorted({1 + place * (depth - 1) // (_SHOWN - 1) for place in range(_SHOWN)})


@register("pcn_upward")
class Upward(Layered):
    """Each layer predicts the next one up.

    With only the input clamped, the forward pass leaves no error, so it is the whole of inference.
    `relaxation` is the inference that it learnt by.
    """

    def __init__(
        self,
        inputs: Spec,
        classes: Sequence[Any],
        network: Network,
        output: str,
        precisions: Sequence[float] | None,
        relaxation: Spec,
    ) -> None:
        super().__init__(inputs, classes)
        self.network = _network(network, self.inputs.shape, [len(classes)])
        self.hierarchy = Hierarchy(self.network, None, output, precisions)
        self.relaxation = construct(Relaxation, relaxation)
        self.measure()

    def read(self, observed: Observation) -> Readout:
        if observed.mask is not None:
            raise InputError("A network with no downward blocks cannot use a mask.")
        return Readout(self.calibration.sharpened(self(observed.values).softmax(1)))

    def layer_energies(self, x: Any, taught: int) -> dict[str, Tensor]:
        """Each layer's energy for one sample, (iteration,), with the class `taught` clamped."""
        (observed,), hierarchy, how = self.observe(x), self.hierarchy, self.relaxation
        target = torch.eye(len(self.classes), device=self.device)[[taught]]
        with self.evaluating():
            start = (hierarchy.no_errors if how.errors else hierarchy.forward_pass)(observed)
            clamped = replace(observed, features={"target": target})
            return _energies(hierarchy.engine(how).solve(clamped, start, trace=True))

    def layer_images(self, x: Any) -> dict[str, Tensor]:
        """For one sample, the image that each layer's state implies: (*input)."""
        (observed,), blocks = self.observe(x), self.hierarchy.up
        with self.evaluating():
            return {f"layer {n}": inverted(blocks[:n], observed)[0] for n in self._spread()}


@register("pcn_bidirectional")
class Bidirectional(Layered, GenerativeClassifier):
    """Each layer predicts the one below as well (Oliviers et al. 2025).

    What is clamped decides what it does. Clamp the image, and the last level gives the class.
    Clamp a class, and the first predicts an image. Clamp some pixels, and it fills in the others.
    """

    hypotheses_are_classes = False

    def __init__(
        self,
        inputs: Spec,
        classes: Sequence[Any],
        network: Network,
        down: Network,
        output: str,
        precisions: Sequence[float] | None,
        down_precision: float,
        inference: Spec,
    ) -> None:
        super().__init__(inputs, classes, inference)
        self.network = _network(network, self.inputs.shape, [len(classes)])
        self.down = _network(down, [len(classes)], self.inputs.shape)
        self.hierarchy = Hierarchy(self.network, self.down, output, precisions, down_precision)
        self.measure()

    def terms(self) -> dict[str, Term]:
        return self.hierarchy.reading_terms()

    @property
    def engine(self) -> Engine:
        """An inference's own precisions replace those that the network learnt with."""
        usual = super().engine
        return replace(usual, precisions={**self.hierarchy.precisions, **usual.precisions})

    def read_out(self, solution: Solution, observed: Observation) -> Tensor:
        last = self.hierarchy.level(self.hierarchy.depth, solution.state, observed)
        return self.hierarchy.output.logits(last[:, 0]).softmax(1)

    def strangeness(self, solution: Solution, observed: Observation) -> Tensor:
        if observed.values.ndim > 2:
            return super().strangeness(solution, observed)
        # A flat vector has no channels, so the constant to beat is its mean.
        mean = observed.total(observed.values[:, None]) / observed.count()
        guesses = self.hierarchy.predicted_below(1, solution.state, observed), mean[..., None]
        ours, plain = (observed.total(observed.error(guess).square()) + 1e-6 for guess in guesses)
        return (ours / plain)[:, 0]

    def first_belief(self, observed: Observation) -> State:
        with self.evaluating():
            return self.hierarchy.first_belief(observed)

    def imagining(self) -> Self:
        return self

    def draw(self, targets: Any) -> Tensor:
        """What it expects of classes, or of mixtures of them: (n, class) → (n, *input)."""
        targets = torch.as_tensor(targets).to(next(self.parameters()))
        if targets.shape[1:] != self.classes.shape:
            raise InputError(
                f"Targets must be (n, {len(self.classes)}), not {tuple(targets.shape)}."
            )
        with self.evaluating():
            drawn = self.hierarchy.image_of(self.hierarchy.depth, targets).cpu()
        if self.inputs.style != "image":
            return drawn
        drawn = drawn.clamp(0, 1)
        return _inked(drawn) if getattr(self.inputs, "strokes", False) else drawn

    def layer_energies(self, x: Any, taught: int) -> dict[str, Tensor]:
        """Each layer's energy for one sample, (iteration,). No class is clamped."""
        (observed,) = self.observe(x)
        with self.evaluating():
            return _energies(self.engine.solve(observed, trace=True))

    def layer_images(self, x: Any) -> dict[str, Tensor]:
        """For one sample, what each layer predicts of the input after inference: (*input)."""
        (observed,), hierarchy = self.observe(x), self.hierarchy
        with self.evaluating():
            state = self.engine.solve(observed).state
            below = {n: hierarchy.predicted_below(n, state, observed)[0] for n in self._spread()}
            return {f"layer {n}": hierarchy.image_of(n - 1, v)[0] for n, v in below.items()}


def _energies(solution: Solution) -> dict[str, Tensor]:
    return {
        name: torch.cat([past.energies[name][0] for past in solution.history]).cpu()
        for name in solution.energies
    }


def _inked(expected: Tensor) -> Tensor:
    """Strokes where ink is likeliest. A pixel is ink or paper, so its mean is a chance of ink."""
    chance = expected / expected.amax((1, 2, 3), keepdim=True).clamp(min=1e-6)
    return (3 * chance.logit()).sigmoid()
