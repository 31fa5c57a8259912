"""Training the head on a VAE's latents."""

import math

import torch
from torch import Tensor

from pplightning.data.module import Data, as_float
from pplightning.errors import InputError
from pplightning.methods.thesis.vae import Autoencoder, LatentReadout
from pplightning.methods.thesis.vae_training import ELBO_TERMS, negative_elbo
from pplightning.models import storage
from pplightning.models.classifier import Stored
from pplightning.registry import Spec, register
from pplightning.training.module import Losses, TrainedModel, classification


@register("latent_classifier")
class LatentClassifier(TrainedModel):
    """Trains the head on the posterior means of a frozen VAE, which encodes the data once.

    With `finetune`, the labels train the VAE too. Its own loss, in nats a pixel, stays in the
    objective, so that the decoder still predicts the input from the codes that the head reads.
    `noise` adds that many posterior standard deviations to the codes while training.
    """

    predictor: LatentReadout

    def __init__(
        self,
        data: Data,
        source: Stored,
        head: Spec,
        inference: Spec,
        optimizer: Spec,
        finetune: bool = False,
        noise: float = 0.0,
        label_smoothing: float = 0.0,
    ) -> None:
        vae = source.generator if isinstance(source, LatentReadout) else source
        if not isinstance(vae, Autoencoder):
            raise InputError(f"vae= needs a run with a VAE, not a {source.spec['part']} model.")
        if vae.spec["inputs"] != data.inputs:
            raise InputError(
                f"The VAE was trained on other data: it takes images of shape {vae.inputs.shape}, "
                f"and this experiment has {tuple(data.inputs['shape'])}."
            )
        spec = {
            "part": "latent_readout",
            "vae": vae.spec,
            "classes": data.classes.tolist(),
            "head": head,
            "inference": inference,
        }
        predictor = storage.create(spec, LatentReadout)
        super().__init__(predictor, data, optimizer, ELBO_TERMS if finetune else ())
        predictor.generator.load_state_dict(vae.state_dict())
        predictor.generator.requires_grad_(finetune).train(finetune)
        self.data, self.finetune = data, finetune
        self.noise, self.label_smoothing = noise, label_smoothing

    def setup(self, stage: str) -> None:
        self.data.encode = self._encode if stage == "fit" and not self.finetune else None

    def _encode(self, images: Tensor) -> Tensor:
        """(n, *input) → (n, 2, latent): the posterior's mean and log variance."""
        posterior = self.predictor.generator.posterior
        with self.predictor.evaluating():
            return torch.cat([torch.stack(posterior(as_float(x)), 1) for x in images.split(256)])

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        vae = self.predictor.generator
        mean, log_variance = vae.posterior(x) if self.finetune else x.unbind(1)
        code = mean
        if self.training and self.noise:
            code = mean + self.noise * (0.5 * log_variance).exp() * torch.randn_like(mean)
        labelled = classification(self.predictor.head(code), y, self.label_smoothing)
        if not self.finetune:
            return labelled
        terms = negative_elbo(vae, x, mean, log_variance)
        loss = labelled.terms["loss"] + terms["loss"] / math.prod(vae.inputs.shape)
        return Losses(terms | {"loss": loss}, labelled.logits)
