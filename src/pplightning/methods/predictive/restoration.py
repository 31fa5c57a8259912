"""The restoration of damaged images, as a module to put in front of any classifier."""

from typing import Self

import torch
from torch import Tensor, nn

from pplightning.data.batches import as_float
from pplightning.errors import InputError
from pplightning.inference import Engine, Inference, Observation
from pplightning.inference.filters import levelled
from pplightning.methods.predictive.field import FIELD_INFERENCE
from pplightning.methods.predictive.worlds import Scenes, World, sample_of

_FAINT = 0.5  # an image that spans less of [0, 1] than this is stretched, even if it is sound
_AT_ONCE = 200_000  # pixel values that are inferred together on a CPU


class Restoration(nn.Module):
    """Images (n, channels, height, width) in [0, 1] → the same without their damage.

    An image that looks undamaged is passed on as it is. No gradient flows through a restored one.
    """

    def __init__(self, world: World, inference: Inference) -> None:
        super().__init__()
        if inference.generator:
            raise InputError("A restoration needs an inference under the model's world.")
        self.world, self.inference = world, inference
        self._engines: dict[torch.device, Engine] = {}  # each keeps its bank of starts

    @classmethod
    def fit(cls, clean: Tensor) -> Self:
        """The restoration of photographs like these undamaged ones, and of their size."""
        if not isinstance(clean, Tensor) or clean.ndim != 4 or len(clean) < 2:
            raise InputError("Give at least 2 images, as a tensor (n, channels, height, width).")
        world = Scenes({"shape": clean.shape[1:]}).to(clean.device)
        world.settle(levelled(_checked(sample_of(clean), world)))
        return cls(world, Inference.of(FIELD_INFERENCE))

    def forward(self, images: Tensor) -> Tensor:
        images = _checked(images, self.world)
        with torch.no_grad(), torch.autocast(images.device.type, enabled=False):
            level = levelled(images.float())
            damaged = (self.world.excess(level) > 0) & (self.inference.steps > 0)
            size = max(1, _AT_ONCE // images.shape[1:].numel()) * (1 if images.is_cpu else 16)
            for rows in damaged.nonzero()[:, 0].split(size) if damaged.any() else ():
                level[rows] = self._restored(Observation(level[rows]))
            faint = images.amax((1, 2, 3)) - images.amin((1, 2, 3)) < _FAINT
        return level.to(images).where((damaged | faint).view(-1, 1, 1, 1), images)

    def _restored(self, observed: Observation) -> Tensor:
        """The explanation of lowest free energy, without its damage."""
        world, device = self.world, observed.values.device
        if device not in self._engines:
            self._engines[device] = self.inference.engine(world.generator, world.likelihood)
        solution = self._engines[device].solve(observed)
        best = solution.state.keep(solution.free_energy.argmin(1, keepdim=True))
        return levelled(world.restored(best, observed)[:, 0])


def _checked(images: Tensor, world: World) -> Tensor:
    if images.shape[1:] != world.shape:
        raise InputError(
            f"This restoration takes images (n, {', '.join(map(str, world.shape))}), "
            f"not {tuple(images.shape)}."
        )
    if not (((images := as_float(images)) >= -1e-3) & (images <= 1 + 1e-3)).all():
        raise InputError(
            "Images are uint8, or floats from 0 to 1. Put any Normalize after the restoration."
        )
    return images
