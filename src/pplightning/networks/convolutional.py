"""The thesis's encoder and decoder."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pplightning.errors import require_count
from pplightning.networks.kinds import Decoder, Features, image_shape, linear
from pplightning.registry import register


def _coarse(shape: Sequence[int]) -> tuple[int, int, int]:
    """The shape of the feature maps after two convolutions of stride 2."""
    _, height, width = image_shape(shape)
    return 64, math.ceil(height / 4), math.ceil(width / 4)


@register("conv_encoder")
class ConvEncoder(Features):
    """Two 3 × 3 convolutions of stride 2, with 32 and 64 filters, then a linear layer."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        super().__init__()
        require_count("latent_dim", width)
        self.width = width
        self.convolutions = nn.Sequential(
            nn.Conv2d(shape[0], 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.linear = linear(math.prod(_coarse(shape)), width, "latent_dim or the image size")

    def forward(self, images: Tensor) -> Tensor:
        # Flattening with channels last needs no copy.
        return self.linear(self.convolutions(2 * images - 1).permute(0, 2, 3, 1).flatten(1))


@register("conv_decoder")
class ConvDecoder(Decoder):
    """A linear layer, then 3 × 3 transposed convolutions with 64, 32 and C filters."""

    def __init__(self, shape: Sequence[int], latent_dim: int) -> None:
        super().__init__()
        self.shape, self.coarse = tuple(shape), _coarse(shape)
        self.linear = linear(latent_dim, math.prod(self.coarse), "latent_dim or the image size")
        self.convolutions = nn.Sequential(
            nn.ConvTranspose2d(64, 64, 3, stride=2, padding=1, output_padding=1),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(64, 32, 3, stride=2, padding=1, output_padding=1),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(32, shape[0], 3, padding=1),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, code: Tensor) -> Tensor:
        channels, height, width = self.coarse
        maps = self.linear(code).relu().unflatten(1, (height, width, channels)).permute(0, 3, 1, 2)
        logits = self.convolutions(maps)[..., : self.shape[1], : self.shape[2]]
        # bfloat16 would round the pixels more coarsely than the data is.
        return logits.to(self.linear.weight.dtype).sigmoid()
