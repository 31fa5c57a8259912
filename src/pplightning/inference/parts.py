"""The replaceable parts of the engine. Subclass one, register it, and name it in a config."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from torch import Tensor

from pplightning.inference.state import Observation, State

if TYPE_CHECKING:
    from pplightning.inference.objective import FreeEnergy


class Generator(ABC):
    """g(z): predicts the input from its latent causes."""

    @abstractmethod
    def guess(self, observed: Observation) -> State:
        """The generator's own first explanations, with a value for each block that it reads."""

    @abstractmethod
    def generate(self, state: State, observed: Observation) -> Tensor:
        """The predictions, (sample, hypothesis, *input). `observed` is there as context."""

    def squared_error(self, state: State, observed: Observation) -> Tensor:
        """‖x − g(z)‖² over the observed values: (sample, hypothesis). Override it to fuse both."""
        return observed.total((observed.values[:, None] - self.generate(state, observed)).square())


class Deformation(ABC):
    """deform(·, θ): changes a prediction in ways that do not change its class."""

    @abstractmethod
    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        """The blocks θ at which it changes nothing."""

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
        self, block: str, objective: "FreeEnergy", state: State, observed: Observation
    ) -> Tensor: ...
