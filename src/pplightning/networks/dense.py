"""A small encoder and decoder, cheap enough to run for many hypotheses and steps."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from pplightning.networks.kinds import Decoder, Features
from pplightning.registry import register


@register("mlp_encoder")
class MLPEncoder(Features):
    def __init__(self, shape: Sequence[int], width: int, hidden: int) -> None:
        super().__init__()
        self.width = width
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(shape), hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, width),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


@register("mlp_decoder")
class MLPDecoder(Decoder):
    def __init__(self, shape: Sequence[int], latent_dim: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(latent_dim, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, math.prod(shape)),
            nn.Unflatten(1, tuple(shape)),
        )

    def forward(self, code: Tensor) -> Tensor:
        return self.layers(code).to(code.dtype).sigmoid()
