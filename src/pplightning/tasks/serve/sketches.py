"""A picture of each class for the page, from a VAE, whose inference has no hypothesis a class."""

from typing import Any

import torch
from torch import Tensor

_DRAWS = 1000  # images from the prior, of which each class keeps the surest third
_LIKENESS = 0.3  # the image's share in a sketch's code


def sketches(model: Any, image: Tensor) -> dict[int, Tensor]:
    """For each class number: its typical code, moved a little towards the image's, and decoded."""
    directions = model.derived("directions", lambda: _directions(model))
    code = model.encode(image.clamp(0, 1)[None])
    typical = torch.stack([*directions.values()]) * code.norm()
    return dict(zip(directions, model.decode(typical.lerp(code, _LIKENESS)), strict=True))


def _directions(model: Any) -> dict[int, Tensor]:
    """The direction of each class's mean code. The mean itself is short, and decodes faintly."""
    images = model.sample(_DRAWS, seed=0).clamp(0, 1)
    confidence, read = torch.from_numpy(model.using(steps=0).predict_proba(images)).max(1)
    order, directions = confidence.argsort(descending=True), {}
    for number in read.unique().tolist():
        own = order[read[order] == number]
        mean = model.encode(images[own[: 1 + len(own) // 3]]).mean(0)
        directions[number] = torch.nn.functional.normalize(mean, dim=0)
    return directions
