"""A generator, a likelihood and a solver from outside the package. See docs/extending.md."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

import pplightning
from pplightning.inference import Likelihood, Observation, Solver, State
from pplightning.networks.kinds import Decoder


@pplightning.register("dense_decoder")
class DenseDecoder(Decoder):
    """A generator for the VAE: one hidden layer."""

    def __init__(self, shape: Sequence[int], latent_dim: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(latent_dim, hidden),
            nn.ReLU(),
            nn.Linear(hidden, math.prod(shape)),
            nn.Sigmoid(),
            nn.Unflatten(1, tuple(shape)),
        )

    def forward(self, code: Tensor) -> Tensor:
        return self.layers(code)


@pplightning.register("laplace")
class Laplace(Likelihood):
    """−log p = |x − prediction| / b + log 2b: large errors weigh less than under a Gaussian."""

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        errors = observed.error(prediction).abs()
        return observed.total(errors / self.scale + math.log(2 * self.scale))

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return 1 / (self.scale * observed.error(prediction).abs().clamp(min=0.01))


@pplightning.register("sign_descent")
class SignDescent(Solver):
    """z ← z − rate · sign(∂F/∂z) / √iteration."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def step(
        self, value: Tensor, gradient: Tensor, memory: dict[str, Tensor], iteration: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return value - self.rate * torch.sign(gradient) / iteration**0.5, memory
