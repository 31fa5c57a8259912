"""What a trained VAE has learnt."""

from typing import TYPE_CHECKING, Any

import torch

from pplightning.report.content import Picture
from pplightning.report.samples import Cell, grid

if TYPE_CHECKING:
    from pplightning.methods.thesis.vae import Autoencoder


def reconstructions(vae: "Autoencoder", x: Any) -> Picture:
    rows = [torch.cat([chunk.values for chunk in vae.observe(x)]), vae(x)]
    cells = [[Cell(image) for image in vae.inputs.drawable(row)] for row in rows]
    png = grid("image", cells, ["original", "reconstructed"])
    caption = "Images, and what the decoder makes of the encoder's code for each."
    return Picture("reconstructions", "Reconstructions", caption, [png])
