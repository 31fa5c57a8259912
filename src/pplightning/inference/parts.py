"""The replaceable parts of the engine. Subclass one, register it, and name it in a config."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.state import Observation, State

if TYPE_CHECKING:
    from pplightning.inference.free_energy import FreeEnergy


class Generator(ABC):
    """g(z): predicts the input from its latent causes."""

    @abstractmethod
    def guess(self, observed: Observation) -> State:
        """The generator's own first explanations, with a value for each block that it reads."""

    @abstractmethod
    def generate(self, state: State, observed: Observation) -> Tensor:
        """The predictions, (sample, hypothesis, *input). `observed` is there as context."""

    def draws(self, count: int, random: torch.Generator) -> State:
        """`count` plausible values of its blocks for every hypothesis, to fill a bank with."""
        raise InputError(f"{type(self).__name__} cannot be started from a bank.")

    def squared_error(self, state: State, observed: Observation) -> Tensor:
        """‖x − g(z)‖² over the observed values: (sample, hypothesis). Override it to fuse both."""
        return observed.total((observed.values[:, None] - self.generate(state, observed)).square())


class Deformation(ABC):
    """deform(·, θ): changes a prediction in ways that do not change its class.

    θ is the block named `block`. It changes nothing at zero, and is scaled to a unit normal prior.
    """

    block: str
    axes: int | None = None  # of the inputs that it suits: 3 for images, 2 for sequences

    @abstractmethod
    def size(self, shape: torch.Size) -> int:
        """The length of θ, for inputs of this shape."""

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        size = self.size(observed.values.shape[1:])
        return {self.block: observed.values.new_zeros(*state.hypotheses.shape, size)}

    def draws(self, count: int, shape: torch.Size, random: torch.Generator) -> Tensor:
        """(count, size) values of θ to fill a bank with: zero, then draws and their opposites."""
        half = torch.randn(count // 2, self.size(shape), generator=random)
        pairs = torch.stack([half, -half], 1).flatten(0, 1)
        return torch.cat([pairs.new_zeros(1, pairs.shape[1]), pairs])[:count]

    def tangents(self, prediction: Tensor, state: State) -> Tensor:
        """∂prediction/∂θ, given the deformed prediction: (sample, hypothesis, size, *input)."""
        raise InputError(f"{type(self).__name__} needs a gradient solver, not gauss_newton.")

    def normal_equations(
        self,
        prediction: Tensor,
        state: State,
        observed: Observation,
        whiten: Callable[[Tensor, Observation], Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Jᵀ Σ⁻¹ J and Jᵀ Σ⁻¹ (x − prediction), with J the tangents."""
        error = observed.values[:, None] - prediction
        rows = torch.cat([self.tangents(prediction, state), error[:, :, None]], 2)
        white = whiten(rows.flatten(1, 2), observed).unflatten(1, rows.shape[1:3])
        products = white[:, :, :-1] @ white.mT
        return products[..., :-1], products[..., -1]

    @abstractmethod
    def deform(self, prediction: Tensor, state: State) -> Tensor:
        """(sample, hypothesis, *input) → the same shape."""


class Likelihood(ABC):
    """p(x | prediction): how much each prediction error costs."""

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        """Its own latent blocks, such as a noise level."""
        return {}

    @abstractmethod
    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        """−log p(x | prediction) over the observed values, in nats: (sample, hypothesis)."""

    @abstractmethod
    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        """The weight of each error, in the shape of `prediction`."""

    def whiten(self, errors: Tensor, observed: Observation) -> Tensor:
        """For a Gaussian: (sample, any, *input) → (sample, any, values) w, with ‖w‖² = eᵀ Σ⁻¹ e."""
        raise InputError(f"A bank or gauss_newton needs a Gaussian, not {type(self).__name__}.")


class Prior(ABC):
    """p(z) of one block."""

    @abstractmethod
    def energy(self, value: Tensor) -> Tensor | None:
        """−log p(z) up to a constant: (sample, hypothesis). None if that is flat."""

    def project(self, value: Tensor) -> Tensor:
        """Bring a block back into the prior's support after an update."""
        return value


class Start(ABC):
    """Chooses the hypotheses and where their latents begin."""

    hypotheses = 1  # how many it makes of a generator that has one

    @abstractmethod
    def __call__(self, objective: "FreeEnergy", observed: Observation) -> State: ...


class Update:
    """How a block moves: a `Solver` or a `ClosedForm`."""


class Solver(Update, ABC):
    """A gradient step. It must treat each (sample, hypothesis) on its own."""

    def memory(self, value: Tensor) -> dict[str, Tensor]:
        """What it carries between steps, leading with (sample, hypothesis)."""
        return {}

    @abstractmethod
    def step(
        self, value: Tensor, gradient: Tensor, memory: dict[str, Tensor], iteration: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The next value and memory, given ∂F/∂value. Iterations count from 1."""


class ClosedForm(Update, ABC):
    """A jump to a block's best value, given the other blocks."""

    @abstractmethod
    def solve(
        self,
        block: str,
        objective: "FreeEnergy",
        state: State,
        observed: Observation,
        prediction: Tensor,
    ) -> Tensor:
        """The block's new value. `prediction` is what `state` predicts."""
