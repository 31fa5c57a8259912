"""The quantity that inference lowers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pplightning.inference.likelihoods import Gaussian
from pplightning.inference.parts import Deformation, Generator, Likelihood, Prior
from pplightning.inference.state import Observation, State


@dataclass(frozen=True)
class FreeEnergy:
    """F(z, θ) = −log p(x | deform(generate(z), θ), precision) − log p(z) − log p(θ), in nats."""

    generator: Generator
    likelihood: Likelihood
    priors: Mapping[str, Prior] = field(default_factory=dict)
    deformations: Sequence[Deformation] = ()

    def complete(self, state: State, observed: Observation) -> State:
        """Add the deformations' and the likelihood's blocks, where `state` lacks them."""
        parts: list[Deformation | Likelihood] = [*self.deformations, self.likelihood]
        for part in parts:
            state = state.with_latents(part.initial(state, observed) | state.latents)
        return state

    def predict(self, state: State, observed: Observation) -> Tensor:
        """deform(generate(z), θ): (sample, hypothesis, *input)."""
        prediction = self.generator.generate(state, observed)
        for deformation in self.deformations:
            prediction = deformation.deform(prediction, state)
        return prediction

    def __call__(
        self, state: State, observed: Observation, prediction: Tensor | None = None
    ) -> Tensor:
        """F for each (sample, hypothesis). Pass the state's `prediction` if it is at hand."""
        if prediction is None and type(self.likelihood) is Gaussian and not self.deformations:
            squared_error = self.generator.squared_error(state, observed)
            energy = self.likelihood.of_squared_error(squared_error, observed)
        else:
            prediction = self.predict(state, observed) if prediction is None else prediction
            energy = self.likelihood.energy(prediction, state, observed)
        return self.plus_priors(energy, state)

    def plus_priors(self, energy: Tensor, state: State) -> Tensor:
        for block, prior in self.priors.items():
            if (surprise := prior.energy(state.latents[block])) is not None:
                energy = energy + surprise
        return energy

    def with_gradients(
        self, state: State, observed: Observation, blocks: Sequence[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """F and ∂F/∂block. One backward pass serves all samples, since they share no latent."""
        leaves = {block: state.latents[block].detach().requires_grad_() for block in blocks}
        with torch.enable_grad():
            energy = self(state.with_latents(leaves), observed)
        gradients = torch.autograd.grad(energy, list(leaves.values()), torch.ones_like(energy))
        return energy.detach(), dict(zip(blocks, gradients, strict=True))
