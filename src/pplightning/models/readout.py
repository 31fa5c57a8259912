"""Classifiers in which a head reads the class from each explanation."""

from abc import abstractmethod

from torch import Tensor

from pplightning.inference import Belief, Observation, State
from pplightning.models.classifier import GenerativeClassifier
from pplightning.registry import Spec


class HeadReadout(GenerativeClassifier):
    """p(class | x) = Σₕ softmax(−F / T)ₕ · softmax((1 − w) · logitsₕ + w · the first pass's).

    Neighbouring errors are alike, so F overcounts the evidence by the inference's `temperature` T.
    w is at least its `first_pass`, and lets detail count that the generator cannot draw.
    """

    chunk = 64

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """The feed-forward pass's logits: (sample, class)."""

    @abstractmethod
    def logits(self, state: State, observed: Observation) -> Tensor:
        """(sample, hypothesis, class)."""

    def first_pass(self, images: Tensor) -> Tensor:
        return self(images)

    def soundness(self, images: Tensor) -> Tensor:
        """From 0 to 1, how nearly each image looks undamaged before any inference."""
        return images.new_zeros(len(images))

    def probabilities(self, state: State, free_energy: Tensor, observed: Observation) -> Tensor:
        logits = self.logits(state, observed)
        if least := self.inference.get("first_pass"):
            share = self.soundness(observed.values).clamp(min=least)[:, None, None]
            if observed.mask is not None:  # the first pass would read the blanks
                share = share * observed.mask.flatten(1).all(1)[:, None, None]
            logits = logits + share * (self.first_pass(observed.values)[:, None] - logits)
        weights = (-free_energy / self.inference.get("temperature", 1)).softmax(1)
        return (logits.softmax(2) * weights[..., None]).sum(1)

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        # A belief that is held already is read on its own, or the input would give the class away.
        with self.inferring(**({} if start is None else {"first_pass": 0})):
            return super().believe(observed, start, trace)

    @property
    def morphing(self) -> Spec:
        """Changes to the inference that let a belief travel from one image to another."""
        return {}

    def views(self, belief: Belief) -> dict[str, Tensor]:
        """Images that show, beside the belief, what the head was given."""
        return {}
