"""Classifiers in which a head reads the class from each explanation."""

from abc import abstractmethod
from typing import Self

from torch import Tensor

from pplightning.inference import Observation, Solution, State
from pplightning.models.generative import GenerativeClassifier


class HeadReadout(GenerativeClassifier):
    """p(class | x) = Σₕ softmax(−F / T)ₕ · softmax((1 − w) · logitsₕ + w · first pass's logits).

    The sum is over the hypotheses h. Neighbouring pixels have similar errors, so F counts the same
    evidence many times, and the inference's `temperature` T corrects for that. The first pass reads
    the input directly, and so sees detail that the generator cannot draw. Its share w is the
    image's `soundness`, but at least the inference's `first_pass`. If that is 0, so is w.
    """

    chunk, hypotheses_are_classes, THRESHOLD = 64, False, 0.7

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """The feed-forward pass's logits: (sample, class)."""

    @abstractmethod
    def logits(self, state: State, observed: Observation) -> Tensor:
        """(sample, hypothesis, class)."""

    def first_pass(self, observed: Observation) -> Tensor:
        """The logits that are read from the input itself, without inference: (sample, class)."""
        return self(observed.values)

    def soundness(self, observed: Observation) -> Tensor:
        """From 0 to 1, how nearly each image looks undamaged before any inference."""
        return observed.values.new_zeros(len(observed))

    def read_out(self, solution: Solution, observed: Observation) -> Tensor:
        logits = self.logits(solution.state, observed)
        if least := self.inference.first_pass:
            share = self.soundness(observed).clamp(min=least)[:, None, None]
            # The first pass would take missing values for real ones, so it gets no share there.
            if observed.mask is not None:
                share = share * observed.mask.flatten(1).all(1)[:, None, None]
            logits = logits + share * (self.first_pass(observed)[:, None] - logits)
        weights = (-solution.free_energy / self.inference.temperature).softmax(1)
        return (logits.softmax(2) * weights[..., None]).sum(1)

    def first_belief(self, observed: Observation) -> State:
        with self.evaluating():
            return self.engine.objective.generator.guess(observed)

    def imagining(self) -> Self:
        return self
