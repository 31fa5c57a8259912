"""EGEM: one generative LSTM a class, and the one that explains the input best names it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pplightning.errors import InputError, require_count
from pplightning.inference import Generator, Likelihood, Observation, State
from pplightning.models.generative import GenerativeClassifier
from pplightning.networks.lstm.stacked import StackedLSTM
from pplightning.registry import Spec, build, register
from pplightning.report.content import Picture


class StackedExperts(nn.Module, Generator):
    """The hypotheses are the experts, and the block `code` weighs an expert's exemplars."""

    def __init__(self, experts: int, code: int, units: int, channels: int, steps: int) -> None:
        super().__init__()
        self.lstm = StackedLSTM(experts, code, units, channels, steps)

    def guess(self, observed: Observation) -> State:
        shape = (len(observed), self.lstm.experts, self.lstm.code)
        return State.of(code=observed.values.new_full(shape, 1 / self.lstm.code))

    def draws(self, count: int, random: torch.Generator) -> State:
        """The exemplars' own codes, then codes from all over the simplex."""
        weights = torch.empty(count, self.lstm.code).exponential_(generator=random).square()
        codes = torch.cat([torch.eye(self.lstm.code), weights / weights.sum(1, keepdim=True)])
        return State.of(
            code=codes[:count, None].expand(-1, self.lstm.experts, -1).to(self.lstm.weight)
        )

    def _which(self, state: State) -> Tensor | None:
        """Each hypothesis's expert, or None if all the experts are still there, in order."""
        return None if state.hypotheses.shape[1] == self.lstm.experts else state.hypotheses

    def generate(self, state: State, observed: Observation) -> Tensor:
        return self.lstm(state.latents["code"], self._which(state))

    def squared_error(self, state: State, observed: Observation) -> Tensor:
        code = state.latents["code"]
        return self.lstm.squared_error(code, observed.values, observed.mask, self._which(state))


@register("expert_ensemble")
class ExpertEnsemble(GenerativeClassifier):
    """p(class | x) = softmax(−F). `exemplars`, (code, class, *input), are kept to be drawn."""

    chunk = 512
    exemplars: Tensor

    def __init__(
        self,
        inputs: Spec,
        classes: Sequence[Any],
        shots: int,
        units: int,
        likelihood: Spec,
        inference: Spec,
    ) -> None:
        super().__init__(inputs, classes, inference)
        require_count("model.units", units)
        if len(shape := self.inputs.shape) != 2:
            raise InputError("LSTM experts need sequences. For digits, add +data.rows=true.")
        self.generator: StackedExperts = StackedExperts(len(classes), shots, units, *shape)
        self.likelihood = build(likelihood, Likelihood)
        self.register_buffer("exemplars", torch.zeros(shots, len(classes), *shape))

    def portraits(self, x: Any, targets: np.ndarray) -> list[Picture]:
        from pplightning.methods.egem.figures import reconstructions

        return [reconstructions(self, x, targets)]
