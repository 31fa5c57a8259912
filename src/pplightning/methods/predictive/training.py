"""Training the predictive image classifier: first without labels, then its head."""

import numpy as np
import torch
from torch import Tensor

from pplightning.data.batches import as_float
from pplightning.data.module import Data
from pplightning.errors import InputError
from pplightning.inference.filters import levelled
from pplightning.methods.predictive.classifier import Perception, PredictiveReadout
from pplightning.methods.thesis.training import negative_elbo
from pplightning.methods.thesis.vae import Autoencoder
from pplightning.models.stored import Stored
from pplightning.registry import Spec, register
from pplightning.training.module import Losses, TrainedModel, classification

_PATCHES, _SETTLING = 6, 3000  # patches an image; images that the closed forms are fitted on


@register("label_free")
class LabelFree(TrainedModel):
    """Trains the dictionary, and the world if that is a VAE. They share no weight."""

    predictor: Perception

    def __init__(
        self, data: Data, units: int, sparsity: float, world: Spec, optimizer: Spec
    ) -> None:
        spec = {"part": "perception", "inputs": data.inputs, "units": units, "sparsity": sparsity}
        super().__init__(spec | {"world": world}, optimizer)
        chosen = np.random.default_rng(0).permutation(len(data.train))[:_SETTLING]
        self.images = levelled(as_float(data.tensors(data.train[chosen])[0]))
        self.predictor.dictionary.fit_whitener(self.images)

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        images, dictionary = levelled(x), self.predictor.dictionary
        patches = dictionary.cut(images)
        rows, columns = (torch.randint(side, (_PATCHES,)) for side in patches.shape[1:3])
        white = dictionary.whiten(dictionary.normalise(patches[:, rows, columns].flatten(2))[0])
        energy = dictionary.free_energy(white.float(), dictionary.encode(white)).mean()
        terms = {"loss": energy, "patches": energy}
        if isinstance(vae := self.predictor.world.generator, Autoencoder):
            terms |= negative_elbo(vae, images, *vae.posterior(images))
            terms["loss"] = terms["loss"] + energy
        return Losses(terms)

    def close_epoch(self) -> dict[str, float]:
        with torch.no_grad():
            self.predictor.world.settle(self.images.to(self.device))
        return super().close_epoch()


@register("predictive")
class Predictive(TrainedModel):
    """Trains the head on the frozen code. `untrained` draws the dictionary anew, as a control."""

    predictor: PredictiveReadout

    def __init__(
        self,
        data: Data,
        source: Stored,
        head: Spec,
        inference: Spec,
        optimizer: Spec,
        label_smoothing: float,
        sharpness: float,
        untrained: bool = False,
    ) -> None:
        perception = source.perception if isinstance(source, PredictiveReadout) else source
        if not isinstance(perception, Perception) or perception.spec["inputs"] != data.inputs:
            raise InputError("features= needs a predictive run on images of this data's shape.")
        spec = {
            "part": "predictive_readout",
            "perception": perception.spec,
            "classes": data.classes.tolist(),
            "head": head,
            "inference": inference,
            "mirrored": data.flip,
            "sharpness": sharpness,
        }
        super().__init__(spec, optimizer)
        drawn = ("dictionary.encoder", "dictionary.directions") if untrained else ()
        learnt = {k: v for k, v in perception.state_dict().items() if not k.startswith(drawn)}
        self.predictor.perception.load_state_dict(learnt, strict=not untrained)
        self.predictor.perception.requires_grad_(False).eval()
        self.label_smoothing = label_smoothing

    def losses(self, x: Tensor, y: Tensor) -> Losses:
        logits = self.predictor(x) if len(x) else x.new_zeros(0, len(self.predictor.classes))
        return classification(logits, y, self.label_smoothing)
