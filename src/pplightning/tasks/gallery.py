"""Figures of a trained model, for its run's report."""

import numpy as np

from pplightning.data.split import Split
from pplightning.methods.egem.ensemble import ExpertEnsemble
from pplightning.methods.thesis.vae import Autoencoder, LatentReadout
from pplightning.models.classifier import Stored
from pplightning.report.canvas import short
from pplightning.report.content import Picture
from pplightning.report.samples import Cell, grid


def portraits(model: Stored, split: Split) -> list[Picture]:
    """What a model's generator has learnt, where it has learnt one."""
    match model:
        case Autoencoder():
            return [_reconstructions(model, split)]
        case LatentReadout():
            return [_reconstructions(model.generator, split)]
        case ExpertEnsemble():
            return [_expert_reconstructions(model, split)]
    return []


def _reconstructions(vae: Autoencoder, split: Split) -> Picture:
    samples, _ = vae.inputs.check(split[np.arange(min(10, len(split)))].x)
    images = vae.inputs.observe(samples).values.to(vae.device)
    rows = [images, vae.decoder(vae.posterior(images)[0])]
    cells = [[Cell(image) for image in vae.inputs.drawable(row)] for row in rows]
    png = grid("image", cells, ["original", "reconstructed"])
    caption = "Images, and what the decoder makes of the encoder's code for each."
    return Picture("reconstructions", "Reconstructions", caption, [png])


def _expert_reconstructions(model: ExpertEnsemble, split: Split, experts: int = 2) -> Picture:
    """The EGEM paper's figure: exemplars, unseen targets, and their own expert's fit to them."""
    draw, targets = model.inputs.drawable, split.targets(model.classes)
    shots = min(4, len(model.exemplars))
    rows: list[list[Cell]] = [[], [], []]
    for expert in np.unique(targets[targets >= 0])[-experts:]:
        chosen = np.resize(np.flatnonzero(targets == expert), shots)
        belief = model.explain(split[chosen].x)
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
