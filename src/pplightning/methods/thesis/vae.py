"""The thesis's models: a VAE, and a classifier that reads its latents."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError, require_count
from pplightning.inference import Generator, Likelihood, Observation, State
from pplightning.inference.belief import gathered
from pplightning.models.readout import HeadReadout
from pplightning.models.stored import Stored
from pplightning.networks.convolutional import ConvDecoder
from pplightning.networks.fusing import fusable
from pplightning.networks.head import Head
from pplightning.networks.kinds import Decoder, Features
from pplightning.registry import Spec, build, register
from pplightning.report.content import Picture


@register("autoencoder")
class Autoencoder(Stored, Generator):
    """q(z | x) and p(x | z). As a generator it has one hypothesis and one block, `code`."""

    def __init__(
        self, inputs: Spec, latent_dim: int, encoder: Spec, decoder: Spec, likelihood: Spec
    ) -> None:
        super().__init__(inputs)
        require_count("latent_dim", latent_dim)
        self.latent_dim = latent_dim
        self.encoder = build(encoder, Features, shape=self.inputs.shape, width=2 * latent_dim)
        self.decoder = build(decoder, Decoder, shape=self.inputs.shape, latent_dim=latent_dim)
        self.likelihood = build(likelihood, Likelihood)

    def posterior(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log variance of q(z | x): (batch, *input) → (batch, latent) each."""
        mean, log_variance = self.encoder(values).to(values.dtype).chunk(2, 1)
        return mean, log_variance

    def guess(self, observed: Observation) -> State:
        """The encoder's mean. Pixels that were not observed get their channel's average first."""
        return State.of(code=self.posterior(observed.filled())[0][:, None])

    def draws(self, count: int, random: torch.Generator) -> State:
        return State.of(
            code=torch.randn(count, 1, self.latent_dim, generator=random).to(self.device)
        )

    def generate(self, state: State, observed: Observation) -> Tensor:
        code = state.latents["code"]
        return self.decoder(code.flatten(0, 1)).unflatten(0, code.shape[:2])

    def squared_error(self, state: State, observed: Observation) -> Tensor:
        """The thesis's own decoder, once it is frozen, has a CPU kernel for this.

        The kernel needs the registers of AVX-512 to be quicker than torch.
        """
        code, decoder, x = state.latents["code"], self.decoder, observed.values
        fixed = [x, *decoder.parameters()]
        if (
            type(decoder) is not ConvDecoder
            or type(self).generate is not Autoencoder.generate
            or x.shape[1:] != decoder.shape
            or torch.backends.cpu.get_cpu_capability() != "AVX512"
            or not fusable(code, *fixed)
            or any(tensor.requires_grad for tensor in fixed)
        ):
            return super().squared_error(state, observed)
        from pplightning.networks.decoding.autograd import FusedDecoder

        fused = observed.once(decoder, lambda: FusedDecoder(decoder))
        return fused.squared_error(code, x, observed.mask)

    def encode(self, x: Any) -> Tensor:
        """The posterior's mean for raw images, as a classifier takes them: (n, latent)."""
        with self.evaluating():
            return gathered(self.posterior(chunk.values)[0] for chunk in self.observe(x))

    def decode(self, codes: Tensor) -> Tensor:
        """(n, latent) → (n, channels, height, width)."""
        codes = torch.as_tensor(codes, dtype=torch.float32)
        if codes.shape[1:] != (self.latent_dim,):
            raise InputError(f"Codes must be (n, {self.latent_dim}), not {tuple(codes.shape)}.")
        with self.evaluating():
            chunks = codes.split(self.chunk)
            return torch.cat([self.decoder(chunk.to(self.device)).cpu() for chunk in chunks])

    def forward(self, x: Any) -> Tensor:
        return self.decode(self.encode(x))

    def sample(self, count: int, seed: int | None = None) -> Tensor:
        """Images from codes that are drawn from the prior."""
        require_count("The number of samples", count)
        random = None if seed is None else torch.Generator().manual_seed(seed)
        return self.decode(torch.randn(count, self.latent_dim, generator=random))

    def portraits(self, x: Any, targets: np.ndarray) -> list[Picture]:
        from pplightning.methods.thesis.figures import reconstructions

        return [reconstructions(self, x[:10])]


@register("latent_readout")
class LatentReadout(HeadReadout):
    """The head on a VAE's inferred code."""

    def __init__(self, vae: Spec, classes: Sequence[Any], head: Spec, inference: Spec) -> None:
        super().__init__(vae["inputs"], classes, inference)
        self.generator: Autoencoder = build(vae, Autoencoder)
        self.generator.spec = vae
        self.likelihood = self.generator.likelihood
        self.head = Head(self.generator.latent_dim, len(classes), **head)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.generator.posterior(images)[0])

    def logits(self, state: State, observed: Observation) -> Tensor:
        return self.head(state.latents["code"])

    def encode(self, x: Any) -> Tensor:
        return self.generator.encode(x)

    def decode(self, codes: Tensor) -> Tensor:
        return self.generator.decode(codes)

    def sample(self, count: int, seed: int | None = None) -> Tensor:
        return self.generator.sample(count, seed)

    def portraits(self, x: Any, targets: np.ndarray) -> list[Picture]:
        return self.generator.portraits(x, targets)
