"""A whole method from outside the package: one small VAE a class. See docs/extending.md."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

import pplightning
from pplightning.inference import Generator, Observation, State
from pplightning.inference.likelihoods import Gaussian
from pplightning.models.generative import GenerativeClassifier
from pplightning.networks.dense import MLPDecoder, MLPEncoder
from pplightning.training.module import Classes, Losses, Shape, TrainedModel


class ClassVAEs(nn.Module, Generator):
    """Each hypothesis is a class, whose decoder predicts the image from its own `code`."""

    def __init__(self, shape: Sequence[int], classes: int, latent_dim: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(MLPEncoder(shape, 2 * latent_dim, 64) for _ in range(classes))
        self.decoders = nn.ModuleList(MLPDecoder(shape, latent_dim, 64) for _ in range(classes))

    def posterior(self, x: Tensor) -> tuple[Tensor, ...]:
        """Mean and log variance, each (sample, class, latent)."""
        return torch.stack([encoder(x) for encoder in self.encoders], 1).float().chunk(2, 2)

    def guess(self, observed: Observation) -> State:
        return State.of(code=self.posterior(observed.filled())[0])

    def generate(self, state: State, observed: Observation) -> Tensor:
        pairs = zip(self.decoders, state.latents["code"].unbind(1), strict=True)
        return torch.stack([decoder(code) for decoder, code in pairs], 1)


@pplightning.register("class_vaes")
class LowestFreeEnergy(GenerativeClassifier):
    """What a run stores. The base class infers, lets the lowest free energy win, and explains."""

    def __init__(
        self, inputs: dict, classes: Sequence[Any], latent_dim: int, inference: dict
    ) -> None:
        super().__init__(inputs, classes, inference)
        self.generator = ClassVAEs(self.inputs.shape, len(classes), latent_dim)
        self.likelihood = Gaussian(variance=0.1)


@pplightning.register("vae_per_class")
class VAEPerClass(TrainedModel):
    """Trains each VAE on the images of its own class."""

    def __init__(self, shape: Shape, classes: Classes, latent_dim: int, inference: dict) -> None:
        spec = {"part": "class_vaes", "inputs": shape, "classes": classes}
        spec |= {"latent_dim": latent_dim, "inference": inference}
        super().__init__(spec, optimizer={"rate": 0.01})
        self.save_hyperparameters()

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        vaes, observed = self.predictor.generator, Observation(x)
        mean, log_variance = vaes.posterior(x)
        state = State.of(code=mean + (log_variance / 2).exp() * torch.randn_like(mean))
        error = self.predictor.likelihood.energy(vaes.generate(state, observed), state, observed)
        energy = error + (mean.square() + log_variance.exp() - 1 - log_variance).sum(2) / 2
        return Losses({"loss": energy.gather(1, y[:, None]).mean()}, logits=-energy)
