"""Showing what each layer of a hierarchy makes of one sample."""

from typing import Any

import torch

from pplightning.files import write_csv
from pplightning.models.abilities import HasLayers
from pplightning.report.content import Picture
from pplightning.tasks.base import Context


def show_layers(context: Context, model: HasLayers, x: Any, taught: int) -> list[Picture]:
    """Write `layers.csv`, and draw the energies and each layer's image."""
    energies = model.layer_energies(x, taught)
    rows = torch.stack([*energies.values()], 1).tolist()
    write_csv(
        context.folder / "layers.csv",
        ["iteration", *energies],
        ([number, *(float(f"{value:.5g}") for value in row)] for number, row in enumerate(rows)),
    )
    if not context.figures:
        return []

    from pplightning.report import reasons

    pictures, look = [reasons.layer_energies(energies)], context.look()
    if look.style == "image":
        (observed,) = context.model.observe(x)
        pictures.append(reasons.layer_images(observed.values[0], model.layer_images(x), look))
    return pictures
