"""A stand-in for DINOv2 that needs no download."""

import torch
from safetensors.torch import save_file

from pplightning.networks.backbone import Backbone


def tiny_weights(folder):
    """A safetensors file of a very small backbone with random weights."""
    random = torch.Generator().manual_seed(0)
    tensors = Backbone(width=32, depth=2, grid=4).transformer.state_dict()
    for name, value in tensors.items():
        scale = value[0].numel() ** -0.5 if name.endswith("weight") else 0.02
        drawn = scale * torch.randn(value.shape, generator=random)
        tensors[name] = 1 + 0 * drawn if value.ndim == 1 and not name.endswith("bias") else drawn
    save_file(tensors, path := folder / "tiny.safetensors")
    return str(path)
