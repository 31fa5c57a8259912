"""Training the thesis's VAE, and the head on its latents."""

import copy
import math
from typing import Any, Self

import torch
from torch import Tensor

from pplightning.data.batches import as_float
from pplightning.data.module import Data
from pplightning.errors import InputError, require_count
from pplightning.inference import Observation, State
from pplightning.methods.thesis.vae import Autoencoder, LatentReadout
from pplightning.models.stored import Stored
from pplightning.registry import Spec, register
from pplightning.training.module import Classes, Losses, Shape, TrainedModel, classification

# The default in Python. conf/inference/thesis.yaml is the same rule, for commands to change.
_THESIS_RULE: Spec = {
    "steps": 10,
    "start": {"part": "guess"},
    "blocks": {"code": {"prior": {"part": "flat"}, "update": {"part": "euler", "rate": 0.003}}},
}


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
    """Learns from images alone, each of `shape`: (channels, height, width).

    `encoder`, `decoder` and `likelihood` name registered parts. The likelihood's variance balances
    reconstruction against KL.
    """

    predictor: Autoencoder

    def __init__(
        self,
        shape: Shape = (1, 28, 28),
        latent_dim: int = 32,
        encoder: Spec | None = None,
        decoder: Spec | None = None,
        likelihood: Spec | None = None,
        optimizer: Spec | None = None,
    ) -> None:
        spec = {
            "part": "autoencoder",
            "inputs": shape,
            "latent_dim": latent_dim,
            "encoder": encoder or {"part": "conv_encoder"},
            "decoder": decoder or {"part": "conv_decoder"},
            "likelihood": likelihood or {"part": "gaussian", "variance": 0.05},
        }
        super().__init__(spec, optimizer or {"rate": 0.003, "weight_decay": 0.01})
        self.save_hyperparameters()

    def encode(self, x: Tensor) -> Tensor:
        """The posterior's mean: (batch, *shape) → (batch, latent)."""
        return self.predictor.posterior(as_float(x))[0]

    def decode(self, code: Tensor) -> Tensor:
        """(batch, latent) → (batch, *shape)."""
        return self.predictor.decoder(code)

    def forward(self, x: Tensor) -> Tensor:
        """The reconstruction from the posterior's mean."""
        return self.decode(self.encode(x))

    @torch.no_grad()
    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Images of codes drawn from the prior: (count, *shape)."""
        require_count("count", count)
        code = torch.randn(count, self.predictor.latent_dim, generator=generator)
        return self.decode(code.to(self.device).to(self.dtype))

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        return Losses(negative_elbo(self.predictor, x, *self.predictor.posterior(x)))


@register("latent_classifier")
class LatentClassifier(TrainedModel):
    """Trains the head on the posterior means of a frozen copy of `vae`.

    With `finetune`, the labels train the copy too. Its own loss, in nats a pixel, stays in the
    objective, so that the decoder still predicts the input from the codes that the head reads.
    `noise` adds that many posterior standard deviations to the codes while training.

    `forward` reads the encoder's code. Testing and predicting update it first, by `inference`.
    """

    predictor: LatentReadout

    def __init__(
        self,
        vae: VAE | Stored | Spec,
        classes: Classes = 10,
        head: Spec | None = None,
        inference: Spec | None = None,
        optimizer: Spec | None = None,
        finetune: bool = False,
        noise: float = 0.5,
        label_smoothing: float = 0.1,
    ) -> None:
        # A checkpoint gives the VAE as its spec, and the weights afterwards.
        trained = None if isinstance(vae, dict) else _autoencoder(vae)
        spec = {
            "part": "latent_readout",
            "vae": vae if trained is None else trained.spec,
            "classes": classes,
            "head": {"dropout": 0.1} if head is None else head,
            "inference": inference or _THESIS_RULE,
        }
        super().__init__(spec, optimizer or {"rate": 0.003, "weight_decay": 0.1})
        self.save_hyperparameters(ignore="vae")
        self.hparams["vae"] = spec["vae"]
        if trained is not None:
            self.predictor.generator.load_state_dict(trained.state_dict())
        self.predictor.generator.requires_grad_(finetune)
        self.finetune, self.noise, self.label_smoothing = finetune, noise, label_smoothing

    @classmethod
    def for_data(cls, data: Data, **settings: Any) -> Self:
        """A run gives the VAE as `source`. The classifier takes the data's own preprocessing."""
        vae = copy.copy(_autoencoder(settings.pop("source", None) or settings.pop("vae", None)))
        if vae.inputs.shape != data.shape:
            raise InputError(
                f"The VAE was trained on other data: it takes images of shape {vae.inputs.shape}, "
                f"and this experiment has {data.shape}. For your own images, see data.size."
            )
        vae.spec = vae.spec | {"inputs": data.inputs}
        return super().for_data(data, vae=vae, **settings)

    def for_run(self, data: Data) -> Data:
        """A frozen VAE encodes the data once, unless each epoch has other images."""
        return data if self.finetune or data.flip or data.shift else data.encoded(self._encode)

    def _encode(self, images: Tensor) -> Tensor:
        """(n, *input) → (n, 2, latent): the posterior's mean and log variance."""
        posterior = self.predictor.generator.posterior
        with self.predictor.evaluating():
            return torch.cat([torch.stack(posterior(as_float(x)), 1) for x in images.split(256)])

    def _is_encoded(self, x: Tensor) -> bool:
        return not self.finetune and x.shape[1:] == (2, self.predictor.generator.latent_dim)

    def check(self, x: Tensor, y: Tensor) -> None:
        if not self._is_encoded(x):
            super().check(x, y)

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(as_float(x))

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        vae = self.predictor.generator
        if self.finetune:
            mean, log_variance = vae.posterior(x)
        else:
            mean, log_variance = (x if self._is_encoded(x) else self._encode(x)).unbind(1)
        code = mean
        if self.training and self.noise:
            code = mean + self.noise * (0.5 * log_variance).exp() * torch.randn_like(mean)
        labelled = classification(self.predictor.head(code), y, self.label_smoothing)
        if not self.finetune:
            return labelled
        terms = negative_elbo(vae, x, mean, log_variance)
        loss = labelled.terms["loss"] + terms["loss"] / math.prod(vae.inputs.shape)
        return Losses(terms | {"loss": loss}, labelled.logits)


def _autoencoder(model: object) -> Autoencoder:
    """The VAE in a module, a stored VAE or a stored latent classifier."""
    found = model.predictor if isinstance(model, VAE) else model
    vae = found.generator if isinstance(found, LatentReadout) else found
    if not isinstance(vae, Autoencoder):
        kind = found.spec["part"] if isinstance(found, Stored) else type(found).__name__
        raise InputError(f"vae= needs a VAE or a run with one, not a {kind} model.")
    return vae
