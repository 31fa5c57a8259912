"""Showing how one sample's belief moved over the iterations."""

import numpy as np
import torch

from pplightning.files import write_csv
from pplightning.inference import Belief
from pplightning.report.content import Picture
from pplightning.tasks.base import Context


def show_iterations(
    context: Context, belief: Belief, name: str, title: str, every: int = 10
) -> list[Picture]:
    """Write `name.csv`, and draw the belief's strip, its traces and its animation."""
    trace, classes, inputs = belief.trace, context.model.classes, context.model.inputs
    assert trace is not None and trace.probabilities is not None
    energy, slots = trace.free_energy[0].cpu().min(1)
    probabilities = trace.probabilities[0].cpu().numpy()
    table = np.column_stack([energy, probabilities]).astype(float).round(6).tolist()
    write_csv(
        context.folder / f"{name}.csv",
        ["iteration", "free_energy", *(f"p_{label}" for label in classes)],
        ([iteration, *row] for iteration, row in enumerate(table)),
    )
    if not context.figures:
        return []

    from pplightning.report import charts
    from pplightning.report.canvas import short
    from pplightning.report.reasons import milestones
    from pplightning.report.samples import Cell, grid, wrapped

    observed = inputs.drawable(belief.observed[0])
    predictions = inputs.drawable(trace.prediction[0].cpu()[torch.arange(len(slots)), slots])
    steps = milestones(len(energy) - 1, every)
    cells = []
    for step in steps:
        label = short(classes[probabilities[step].argmax()], 10)
        heading = f"iteration {step}\n{label} ({probabilities[step].max():.0%})"
        cells.append(Cell(predictions[step], heading, over=observed))
    shown = Cell(observed, "shown to\nthe model")
    return [
        Picture(
            f"{name}_strip",
            f"{title}: the belief",
            "What the belief predicts as it is updated, and the class read from it.",
            [
                grid(
                    inputs.style, wrapped([*cells, shown], 12 if len(cells) < 12 else 11), scale=0.9
                )
            ],
        ),
        Picture(
            f"{name}_traces",
            f"{title}: probabilities and free energy",
            "Both at every iteration.",
            [charts.traces(probabilities, energy.numpy(), classes.tolist())],
        ),
        Picture(
            name,
            f"{title}: step by step",
            "Drag the slider through the iterations.",
            [grid(inputs.style, [[shown, cell]], scale=2.2) for cell in cells],
            [f"iteration {step}" for step in steps],
        ),
    ]
