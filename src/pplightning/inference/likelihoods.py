"""Likelihoods: what a prediction error costs."""

import math

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.parts import Likelihood
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@register("gaussian")
class Gaussian(Likelihood):
    """−log p = ‖x − prediction‖² / 2σ² + (n/2) log 2πσ², over the n observed values."""

    def __init__(self, variance: float = 1.0) -> None:
        if not variance > 0:
            raise InputError(f"The likelihood's variance must be above 0, not {variance}.")
        self.variance = variance

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        squared_error = observed.total((observed.values[:, None] - prediction).square())
        return self.of_squared_error(squared_error, observed)

    def of_squared_error(self, squared_error: Tensor, observed: Observation) -> Tensor:
        constant = observed.count() * (0.5 * math.log(2 * math.pi * self.variance))
        return squared_error * (0.5 / self.variance) + constant

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return torch.full_like(prediction, 1 / self.variance)
