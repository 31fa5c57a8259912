"""What EGEM's experts have learnt."""

from typing import TYPE_CHECKING

import numpy as np

from pplightning.inputs.base import Samples, take
from pplightning.report.canvas import short
from pplightning.report.content import Picture
from pplightning.report.samples import Cell, grid

if TYPE_CHECKING:
    from pplightning.methods.egem.ensemble import ExpertEnsemble


def reconstructions(
    model: "ExpertEnsemble", x: Samples, targets: np.ndarray, experts: int = 2
) -> Picture:
    """The EGEM paper's figure: exemplars, unseen targets, and their own expert's fit to them."""
    draw, shots = model.inputs.drawable, min(4, len(model.exemplars))
    rows: list[list[Cell]] = [[], [], []]
    for expert in np.unique(targets[targets >= 0])[-experts:]:
        chosen = np.resize(np.flatnonzero(targets == expert), shots)
        belief = model.explain(take(x, chosen))
        slots = (belief.hypotheses == expert).long().argmax(1)
        name = short(model.classes[expert], 10)
        for i, slot in enumerate(slots):
            code = " ".join(f"{w:.1f}" for w in belief.latents["code"][i, slot, :4].tolist())
            seen = draw(belief.observed[i])
            rows[0].append(Cell(draw(model.exemplars[i, expert]), name))
            rows[1].append(Cell(seen))
            rows[2].append(Cell(draw(belief.prediction[i, slot]), code, seen))
    png = grid(model.inputs.style, rows, ["exemplars", "targets", "reconstructed"], scale=1.1)
    caption = (
        "What two experts were trained on, unseen targets, and their fits with the latent codes."
    )
    return Picture("reconstructions", "Exemplars, targets and reconstructions", caption, [png])
