"""Any model's reasons for one answer, drawn from its belief about one sample.

A *slot* is a place on the belief's axis of hypotheses, and `names` has each slot's class.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from pplightning.inference import Belief
from pplightning.report.canvas import rendered, short
from pplightning.report.content import Look, Picture, Table, margins
from pplightning.report.samples import Cell, grid, wrapped

_MOST_CLASSES, _MOST_FRAMES, _MOST_NAMES = 23, 41, 12


def milestones(iterations: int, every: int) -> list[int]:
    """The start, every `every`th iteration and the last; sparser if that would be too many."""
    every *= max(1, -(-iterations // (every * (_MOST_FRAMES - 1))))
    return sorted({*range(0, iterations, every), iterations})


def _input(belief: Belief, look: Look) -> np.ndarray:
    """The input as it is drawn. A series leaves out its unobserved values."""
    x, gaps = belief.observed[0], belief.precision[0, 0] == 0
    return look.draw(x.masked_fill(gaps, torch.nan) if look.style == "series" else x)


def errors(belief: Belief, look: Look, views: Mapping[str, Tensor]) -> Picture:
    """The best explanation of an image beside the image, with any further `views`."""
    images = {
        "input": belief.observed,
        "belief": belief.best(belief.prediction),
        "prediction error": 0.5 + belief.best(belief.error),
        "distrusted": belief.distrust(),
        **views,
    }
    cells = [Cell(look.draw(image[0]), name) for name, image in images.items()]
    caption = (
        "What the model was shown, what it came to believe, and the difference (grey is none)."
    )
    png = grid(look, wrapped(cells, 4), scale=1.6)
    return Picture("explanation", "The explanation", caption, [png])


def competition(belief: Belief, look: Look, names: Sequence[str], order: Tensor) -> list[Picture]:
    """Each class's best explanation, in that `order` of the slots, and an animation of the fit."""
    trace, observed = belief.trace, _input(belief, look)
    assert trace is not None and trace.probabilities is not None
    probabilities = trace.probabilities[0][:, belief.hypotheses[0]]

    def cells(step: int, slots: Tensor) -> list[Cell]:
        best = probabilities[step].argmax()
        return [Cell(observed, "input")] + [
            Cell(
                look.draw(trace.prediction[0, step, slot]),
                f"as {short(names[slot], 14)}\n{probabilities[step, slot]:.0%} likely",
                observed,
                bool(slot == best),
            )
            for slot in slots
        ]

    last, columns = len(probabilities) - 1, 3 if look.style == "series" else 4
    caption = "Each class draws the input as well as it can, the likeliest class first."
    if look.style != "image":
        caption += " Its drawing is red, over the grey input."
    png = grid(look, wrapped(cells(last, order[:_MOST_CLASSES]), columns), scale=1.6)
    pictures = [Picture("experts", "Each class's best explanation", caption, [png])]
    if last:
        steps = milestones(last, max(1, last // 10))
        frames = [grid(look, [cells(step, order[: columns - 1])], scale=1.6) for step in steps]
        caption = "The likeliest classes adjust their drawings to the input, step by step."
        labels = [f"iteration {step}" for step in steps]
        pictures.append(Picture("fit", "The fit", caption, frames, labels))
    return pictures


def votes(belief: Belief, names: Sequence[str], winner: int, rival: int) -> Table:
    """A table of which of the two classes each term favours, and by how much."""
    found = margins(belief, winner, rival)
    whole = sum(map(abs, found.values())) or 1
    rows = [
        [name.replace("_", " "), names[winner if by >= 0 else rival], f"{abs(by) / whole:.0%}"]
        for name, by in found.items()
    ]
    title = f"How much each term counted, between {names[winner]} and {names[rival]}"
    caption = "Each term is one way in which a class can account for the input."
    return Table(title, ["Term", "Favours", "Share of the evidence"], rows, caption)


def evidence(belief: Belief, look: Look, names: Sequence[str], winner: int, rival: int) -> Picture:
    """Where in the input the two classes' errors differ, each term weighted by its margin."""
    x = belief.observed[0]
    total, rows = torch.zeros_like(x), []
    for name, margin in margins(belief, winner, rival).items():
        account = belief.terms[name]
        if account.error is not None and account.error.shape[2:] == x.shape:
            difference = account.error[0, rival].square() - account.error[0, winner].square()
            total += abs(margin) * difference / difference.abs().sum().clamp(min=1e-12)
        if account.prediction is not None and account.prediction.shape[2:] == x.shape:
            drawn = {slot: look.draw(account.prediction[0, slot]) for slot in (winner, rival)}
            rows.append(
                [Cell(drawn[s], f"{name}: {short(names[s])}", _input(belief, look)) for s in drawn]
            )
    total = (total / total.abs().flatten().quantile(0.98).clamp(min=1e-12)).clamp(-1, 1)
    shade = look.draw(total) if look.style == "image" else total.numpy()
    caption = f"Green parts of the input speak for {names[winner]}, and purple for {names[rival]}."
    if len(rows) > 1:
        caption += " Below, the two classes draw the input in each of their ways."
    decided = [Cell(_input(belief, look), "what decided", evidence=shade)]
    png = grid(look, [decided, *(rows if len(rows) > 1 else [])], scale=2.2)
    return Picture("accounts", "What decided", caption, [png])


def layer_energies(energies: Mapping[str, Tensor]) -> Picture:
    """A plot of each layer's energy, given by name as (iteration,)."""
    caption = (
        "The cost of each layer's error at each iteration: up_2 is that of layer 2's prediction "
        "from below, and down_2 that of its prediction of the layer below. A network with upward "
        "errors alone has none until it is taught, so it is shown with the class clamped."
    )
    return Picture("layer_energies", "Each layer's energy", caption, [_energy_lines(energies)])


@rendered
def _energy_lines(energies: Mapping[str, Tensor]) -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    axes, colours = figure.subplots(), colormaps["turbo"](np.linspace(0.05, 0.95, len(energies)))
    lines = [
        axes.plot(energy.where(energy > 0, torch.nan).numpy(), ".-", color=colour)[0]
        for energy, colour in zip(energies.values(), colours, strict=True)
    ]
    axes.set(xlabel="iteration", ylabel="energy (nats)")
    if any((energy > 0).any() for energy in energies.values()):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")  # the usual labels are formulae, which are off
        axes.yaxis.set_minor_formatter("")
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    named = slice(None, None, -(-len(lines) // _MOST_NAMES))
    figure.legend(lines[::-1][named], [*energies][::-1][named], loc="outside right center")
    return figure


def layer_images(observed: Tensor, images: Mapping[str, Tensor], look: Look) -> Picture:
    cells = [Cell(look.draw(image), name) for name, image in {"input": observed, **images}.items()]
    caption = (
        "What each layer predicts of the image, through the downward blocks. Where there are "
        "none, the layer's state is clamped and the pixels are inferred from it."
    )
    return Picture("layer_images", "The image in each layer", caption, [grid(look, [cells])])
