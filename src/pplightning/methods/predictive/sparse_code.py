"""The sparse code as a model of whole images, for the engine.

Each patch has a `code` and a `tone`, which is its mean and the logarithm of its contrast.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from pplightning.inference import Generator, Likelihood, Observation, State
from pplightning.networks.sparse import SIDE, PatchDictionary

_STRIDE = 3
_EULER = {"part": "euler", "rate": 0.03}
# ISTA on the free energy that the dictionary was trained on, as in conf/inference/sparse_code.yaml.
ISTA = {
    "generator": "sparse_code",
    "blocks": {"code": {"prior": {"part": "sparse"}, "update": _EULER}, "tone": {"update": _EULER}},
}


class Patches(Generator):
    """Draws each patch from its code, and averages the patches where they overlap."""

    def __init__(self, dictionary: PatchDictionary, shape: Sequence[int]) -> None:
        self.dictionary, self.shape = dictionary, shape
        numbers = torch.arange(math.prod(shape), device=dictionary.centre.device).view(1, *shape)
        rows, columns = (
            torch.linspace(0, side - SIDE, math.ceil((side - SIDE) / _STRIDE) + 1).round().long()
            for side in shape[1:]
        )
        self.places = dictionary.cut(numbers)[0][rows][:, columns].flatten(2).flatten(0, 1)
        self.cover = self.places.flatten().bincount().float()
        self.colouring = dictionary.whitener.inverse()

    def analyse(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """(..., *shape) → the whitened patches (..., patch, values), and their tones."""
        patches, mean, contrast = self.dictionary.normalise(images.flatten(-3)[..., self.places])
        return self.dictionary.whiten(patches), torch.cat([mean, contrast.log()], -1)

    def guess(self, observed: Observation) -> State:
        white, tone = self.analyse(observed.filled()[:, None])
        return State.of(code=self.dictionary.encode(white), tone=tone)

    def generate(self, state: State, observed: Observation) -> Tensor:
        mean, log_contrast = state.latents["tone"].chunk(2, -1)
        white = state.latents["code"] @ self.dictionary.atoms
        patches = (white @ self.colouring + self.dictionary.centre) * log_contrast.exp() + mean
        total = patches.new_zeros(*patches.shape[:2], len(self.cover))
        total = total.index_add(2, self.places.flatten(), patches.flatten(2))
        return (total / self.cover).unflatten(2, self.shape)


class PatchErrors(Likelihood):
    """The dictionary's own free energy, plus ‖the tone's error‖² / 2, summed over the patches.

    The prediction stands in for unobserved values, so that neighbouring patches fill a hole.
    """

    def __init__(self, patches: Patches) -> None:
        self.patches = patches

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        x = observed.values[:, None]
        if observed.mask is not None:
            x = x.where(observed.mask[:, None], prediction.detach())
        white, tone = self.patches.analyse(x)
        errors = self.patches.dictionary.free_energy(white, state.latents["code"])
        return (errors + 0.5 * (tone - state.latents["tone"]).square().sum(-1)).sum(2)

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return torch.ones_like(prediction)
