"""Readers: what turns a restored image into the features that the head is given."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pplightning.errors import require_count
from pplightning.networks.backbone import PATCH, Backbone
from pplightning.networks.sparse import PatchDictionary
from pplightning.registry import Spec, register


class Reader(nn.Module):
    """(n, *shape) → (n, width). It is built with, and called with, the frozen `dictionary`."""

    width: int
    costly = False  # true if it is frozen and so slow that each image should be read only once


@register("pooled_code")
class PooledCode(Reader):
    """The sparse code, averaged over a few cells. It has no weights, which suits few labels."""

    def __init__(self, dictionary: PatchDictionary) -> None:
        super().__init__()
        self.width = dictionary.width

    def forward(self, images: Tensor, dictionary: PatchDictionary) -> Tensor:
        return dictionary(images)


@register("convolved_code")
class ConvolvedCode(Reader):
    """Convolutions on the sparse code of every other patch.

    `stages` lists their widths. The first is 1 × 1, and each later stage is at half the size.
    """

    def __init__(self, dictionary: PatchDictionary, stages: Sequence[Sequence[int]]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        width = dictionary.units + 2
        for stage in stages:
            if layers:
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            for filters in stage:
                require_count("Each width in stages", filters)
                side = 3 if layers else 1
                layers.append(nn.Conv2d(width, filters, side, padding=side // 2, bias=False))
                layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
                width = filters
        self.width = width
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, dictionary: PatchDictionary) -> Tensor:
        return self.layers(dictionary.maps(images)).mean((2, 3))


@register("dinov2")
class Dinov2(Reader):
    """A frozen DINOv2's class token and its mean patch. Small images are enlarged to `least`."""

    costly = True

    def __init__(self, dictionary: PatchDictionary, backbone: Spec, least: int = 168) -> None:
        super().__init__()
        require_count("The reader's least side", least, least=PATCH)
        self.least, self.backbone = least, Backbone(**backbone)
        self.width = 2 * self.backbone.width

    def forward(self, images: Tensor, dictionary: PatchDictionary) -> Tensor:
        size = [round(max(side, self.least) / PATCH) * PATCH for side in images.shape[2:]]
        sized = functional.interpolate(images, size, mode="bicubic")
        parts = map(self.backbone, sized.clamp(0, 1).expand(-1, 3, -1, -1).split(8))
        return torch.cat([torch.cat([t.gist, t.patches.mean((1, 2))], 1) for t in parts])
