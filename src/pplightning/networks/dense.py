"""A small encoder and decoder, cheap enough to run for many hypotheses and steps."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from pplightning.networks.kinds import Decoder, Features, linear
from pplightning.registry import register


@register("mlp_encoder")
class MLPEncoder(Features):
    def __init__(self, shape: Sequence[int], width: int, hidden: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(
            nn.Flatten(),
            linear(math.prod(shape), hidden, "hidden"),
            nn.SiLU(),
            linear(hidden, hidden, "hidden"),
            nn.SiLU(),
            linear(hidden, width, "latent_dim"),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


@register("mlp_decoder")
class MLPDecoder(Decoder):
    def __init__(self, shape: Sequence[int], latent_dim: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            linear(latent_dim, hidden, "latent_dim"),
            nn.SiLU(),
            linear(hidden, hidden, "hidden"),
            nn.SiLU(),
            linear(hidden, math.prod(shape), "hidden"),
            nn.Unflatten(1, tuple(shape)),
        )

    def forward(self, code: Tensor) -> Tensor:
        return self.layers(code).to(code.dtype).sigmoid()
