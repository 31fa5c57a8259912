"""Classifiers in which a head reads the class from each explanation."""

from abc import abstractmethod
from typing import Self

from torch import Tensor

from pplightning.inference import Observation, Solution, State
from pplightning.models.generative import GenerativeClassifier


class HeadReadout(GenerativeClassifier):
    """p(class | x) = Σₕ softmax(−F / T)ₕ · softmax((1 − w) · logitsₕ + w · the first pass's).

    Neighbouring errors are alike, so F overcounts the evidence by the inference's `temperature` T.
    w is at least its `first_pass`, and lets detail count that the generator cannot draw.
    """

    chunk, hypotheses_are_classes, THRESHOLD = 64, False, 0.7

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """The feed-forward pass's logits: (sample, class)."""

    @abstractmethod
    def logits(self, state: State, observed: Observation) -> Tensor:
        """(sample, hypothesis, class)."""

    def first_pass(self, observed: Observation) -> Tensor:
        return self(observed.values)

    def soundness(self, observed: Observation) -> Tensor:
        """From 0 to 1, how nearly each image looks undamaged before any inference."""
        return observed.values.new_zeros(len(observed))

    def read_out(self, solution: Solution, observed: Observation) -> Tensor:
        logits = self.logits(solution.state, observed)
        if least := self.inference.first_pass:
            share = self.soundness(observed).clamp(min=least)[:, None, None]
            if observed.mask is not None:  # the first pass would read the blanks
                share = share * observed.mask.flatten(1).all(1)[:, None, None]
            logits = logits + share * (self.first_pass(observed)[:, None] - logits)
        weights = (-solution.free_energy / self.inference.temperature).softmax(1)
        return (logits.softmax(2) * weights[..., None]).sum(1)

    def first_belief(self, observed: Observation) -> State:
        with self.evaluating():
            return self.engine.objective.generator.guess(observed)

    def imagining(self) -> Self:
        return self
