"""The terms of a free energy: their base class, and the two kinds that most models need."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pplightning.inference.belief import Account
from pplightning.inference.likelihoods import Gaussian
from pplightning.inference.parts import Deformation, Generator, Likelihood, Prior
from pplightning.inference.state import Observation, State


class Term(nn.Module, ABC):
    """One prediction, and what its error costs. It may hold weights, and sees the whole state."""

    constant = False  # true if no latent changes its energy, which is then computed only once

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        """Starting values for latent blocks of its own."""
        return {}

    @abstractmethod
    def energy(self, state: State, observed: Observation) -> Tensor:
        """The cost of its error, in nats: (sample, hypothesis)."""

    def slope(self, state: State, observed: Observation) -> tuple[Tensor, Tensor] | None:
        """Where backpropagation starts: some tensor v that the term computes, and ∂energy/∂v.

        `Engine.settle` needs gradients but no energy. So a term ‖e‖² / 2 can return (e, e), and
        save the sum. None means that the term's gradient is zero.
        """
        energy = self.energy(state, observed)
        return energy, torch.ones_like(energy)

    def estimate(self, state: State, observed: Observation) -> Tensor | None:
        """A cheap stand-in for `energy`, by which an engine's `shortlist` is drawn up."""
        return None

    def predict(self, state: State, observed: Observation) -> Tensor | None:
        """Its prediction of the input, if it makes one: (sample, hypothesis, *input)."""
        return None

    def account(self, state: State, observed: Observation) -> Account:
        """Its prediction and error, for a `Belief`."""
        prediction = self.predict(state, observed)
        return Account() if prediction is None else Account(prediction, observed.error(prediction))


class Reconstruction(Term):
    """−log p(x | deform(generate(z), θ)): a generator predicts the input under a likelihood."""

    def __init__(
        self, generator: Generator, likelihood: Likelihood, deformations: Sequence[Deformation] = ()
    ) -> None:
        super().__init__()
        self.generator, self.likelihood, self.deformations = generator, likelihood, deformations
        # A generator may compute a plain squared error without forming its prediction.
        fuses = type(generator).squared_error is not Generator.squared_error
        self._fused = fuses and type(likelihood) is Gaussian and not deformations

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        blocks: dict[str, Tensor] = {}
        for part in self.deformations:
            blocks |= part.initial(state, observed)
        return blocks | self.likelihood.initial(state, observed)

    def predict(self, state: State, observed: Observation) -> Tensor:
        def deformed() -> Tensor:
            prediction = self.generator.generate(state, observed)
            for deformation in self.deformations:
                prediction = deformation.deform(prediction, state)
            return prediction

        return state.once(self, deformed)

    def energy(self, state: State, observed: Observation) -> Tensor:
        if self._fused and isinstance(self.likelihood, Gaussian):
            squared_error = self.generator.squared_error(state, observed)
            return self.likelihood.of_squared_error(squared_error, observed)
        return self.likelihood.energy(self.predict(state, observed), state, observed)

    def account(self, state: State, observed: Observation) -> Account:
        prediction = self.predict(state, observed)
        precision = observed.masked(self.likelihood.precision(prediction, state, observed))
        return Account(prediction, observed.error(prediction), precision)


class Surprise(Term):
    """−log p(z) of one block, under its prior."""

    def __init__(self, block: str, prior: Prior) -> None:
        super().__init__()
        self.block, self.prior = block, prior

    def energy(self, state: State, observed: Observation) -> Tensor:
        energy = self.prior.energy(state.latents[self.block])
        return observed.values.new_zeros(state.hypotheses.shape) if energy is None else energy
