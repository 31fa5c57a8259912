"""Training the thesis's VAE."""

import torch
from torch import Tensor

from pplightning.data.module import Data
from pplightning.inference import Observation, State
from pplightning.methods.thesis.vae import Autoencoder
from pplightning.models import storage
from pplightning.registry import Spec, register
from pplightning.training.module import Losses, TrainedModel

ELBO_TERMS = ("reconstruction", "kl")


def negative_elbo(
    vae: Autoencoder, x: Tensor, mean: Tensor, log_variance: Tensor
) -> dict[str, Tensor]:
    """E_q[−log p(x | z)] + KL(q ‖ N(0, I)) from one draw of z, in nats a sample."""
    code = mean + (0.5 * log_variance).exp() * torch.randn_like(mean)
    observed, state = Observation(x), State.of(code=code[:, None])
    state = state.with_latents(vae.likelihood.initial(state, observed))
    reconstruction = vae.likelihood.energy(vae.generate(state, observed), state, observed).mean()
    kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean()
    return {"loss": reconstruction + kl, "reconstruction": reconstruction, "kl": kl}


@register("vae")
class VAE(TrainedModel):
    """Learns from images alone. The likelihood's variance balances reconstruction against KL."""

    predictor: Autoencoder

    def __init__(
        self,
        data: Data,
        latent_dim: int,
        encoder: Spec,
        decoder: Spec,
        likelihood: Spec,
        optimizer: Spec,
    ) -> None:
        spec = {
            "part": "autoencoder",
            "inputs": data.inputs,
            "latent_dim": latent_dim,
            "encoder": encoder,
            "decoder": decoder,
            "likelihood": likelihood,
        }
        super().__init__(storage.create(spec, Autoencoder), data, optimizer, ELBO_TERMS)

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        return Losses(negative_elbo(self.predictor, x, *self.predictor.posterior(x)))
