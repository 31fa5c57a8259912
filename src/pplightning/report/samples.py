"""Figures made of inputs and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pplightning.report.canvas import INPUT, PREDICTION, WINNER, rendered, short
from pplightning.report.content import Example, Look

_CELL = 0.95  # inches
_LANES = 8  # channels of a sequence that are drawn
_EVIDENCE = LinearSegmentedColormap.from_list("evidence", ["#7048e8", "#ffffff", "#2f9e44"])


@dataclass(frozen=True)
class Cell:
    """One panel of a `grid`. A `marked` one is framed in green."""

    sample: np.ndarray
    title: str = ""
    over: np.ndarray | None = None  # the input that a predicted sequence is drawn over
    marked: bool = False
    under: bool = False  # draw the prediction under that input instead
    evidence: np.ndarray | None = None  # from −1 to 1 for each value, shaded purple to green


@rendered
def grid(
    look: Look | str, rows: Sequence[Sequence[Cell]], names: Sequence[str] = (), scale: float = 1.0
) -> Figure:
    """Rows of samples, each row named at its left. Laid out by hand, which is much quicker."""
    look = Look(look) if isinstance(look, str) else look
    side, foot = _CELL * scale, 0.0
    wide = side * (1.5 if look.style == "series" else 1)
    if look.style == "series":
        side, foot = max(side, 0.26 * min(_LANES, len(rows[0][0].sample))), 0.2
    headroom = [0.08 + 0.16 * max(len(c.title.splitlines()) for c in row) for row in rows]
    left, gap = 0.42 if names else 0.1, 0.1
    width = left + max(map(len, rows)) * (wide + gap)
    height = sum(headroom) + len(rows) * (side + foot) + 0.1
    figure, top = Figure((width, height)), height + foot
    for number, row in enumerate(rows):
        top -= headroom[number] + side + foot
        for column, cell in enumerate(row):
            corner = left + column * (wide + gap)
            axes = figure.add_axes((corner / width, top / height, wide / width, side / height))
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color="#d5d9de")
            # The first cell of a row names the channels for all.
            _DRAWERS[look.style](axes, replace(look, channels=()) if column else look, cell)
            longest = max(map(len, cell.title.split("\n")))
            size = min(9, 112 * (wide + gap) / max(1, longest))  # points, so that it fits the cell
            axes.set_title(cell.title, y=1, pad=3, size=size, color=WINNER if cell.marked else "k")
            if cell.marked:
                axes.spines[:].set(color=WINNER, linewidth=3)
            if names and column == 0:
                axes.set_ylabel(names[number])
    return figure


def _image(axes: Axes, look: Look, cell: Cell) -> None:
    pixels = cell.sample[..., 0] if cell.sample.shape[-1] == 1 else cell.sample.clip(0, 1)
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    if cell.evidence is not None:
        shade = cell.evidence.mean(-1)
        axes.imshow(_EVIDENCE((shade > 0) * 1.0, alpha=0.85 * np.abs(shade).clip(0, 1)))


def _layers(cell: Cell) -> list[tuple[np.ndarray, str]]:
    """The sequences to draw in a cell with their colours, the lowest first."""
    if cell.over is None:
        return [(cell.sample, "#212529")]
    return [(cell.over, INPUT), (cell.sample, PREDICTION)][:: -1 if cell.under else 1]


def _handwriting(axes: Axes, look: Look, cell: Cell) -> None:
    if cell.evidence is not None:
        shade = cell.evidence.mean(0)
        x, y = cell.sample[:2]
        axes.scatter(x, y, s=70, c=shade, cmap=_EVIDENCE, vmin=-1, vmax=1, lw=0)
    for values, colour in _layers(cell):
        axes.plot(values[0], values[1], color=colour, linewidth=1.6)
    axes.set_aspect("equal", adjustable="datalim")


def _series(axes: Axes, look: Look, cell: Cell) -> None:
    """Draw the channels one above the other, each at a scale of its own."""
    channels = np.arange(len(cell.sample))
    if cell.evidence is not None:  # the channels that mattered most
        channels = np.sort(np.argsort(-np.abs(cell.evidence).sum(1))[:_LANES])
    channels, layers = channels[:_LANES], _layers(cell)
    lanes, steps = np.arange(len(channels))[:, None], cell.sample.shape[1]
    both = np.ma.masked_invalid(np.concatenate([values[channels] for values, _ in layers], 1))
    low, high = (end.filled(0)[:, None] for end in (both.min(1), both.max(1)))
    for values, colour in layers:
        heights = (values[channels] - (low + high) / 2) / np.maximum(high - low, 1e-9)
        axes.plot((0.84 * heights - lanes).T, color=colour, linewidth=1.1)
    box = (0, max(1, steps - 1), 0.5 - len(channels), 0.5)
    if cell.evidence is not None:
        shade = {"cmap": _EVIDENCE, "vmin": -1.4, "vmax": 1.4, "interpolation": "nearest"}
        axes.imshow(cell.evidence[channels], extent=box, aspect="auto", **shade)  # type: ignore[arg-type]
    axes.set(xlim=box[:2], ylim=box[2:])
    for lane, channel in enumerate(channels.tolist() if look.channels else ()):
        name = short(look.channels[channel], 16)
        backing = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
        axes.text(0.01 * steps, 0.46 - lane, name, size=7, va="top", color="#495057", bbox=backing)
    for place, end, side in zip((0, 1), look.ends, ("left", "right"), strict=True):
        axes.text(place, -0.02, short(end, 12), size=7, ha=side, va="top", transform=axes.transAxes)


_DRAWERS = {"image": _image, "handwriting": _handwriting, "series": _series}


def wrapped(cells: Sequence[Cell], columns: int) -> list[Sequence[Cell]]:
    """The cells in rows of so many `columns`."""
    return [cells[first : first + columns] for first in range(0, len(cells), columns)]


def decisions(examples: Sequence[Example]) -> bytes:
    """Inputs with their labels, and under each the explanation that won."""
    rows: list[Sequence[Cell]] = []
    names, columns = [], 4 if examples[0].look.style == "series" else 6
    for first in range(0, len(examples), columns):
        group = examples[first : first + columns]
        rows.append([Cell(example.observed, _verdict(example)) for example in group])
        names.append("input")
        explained = [
            Cell(example.explanation, over=example.observed)
            for example in group
            if example.explanation is not None
        ]
        if explained:
            rows.append(explained)
            names.append("explanation")
    return grid(examples[0].look, rows, names, scale=1.1)


def _verdict(example: Example) -> str:
    truth = "" if example.truth is None else f"\ntrue: {short(example.truth, 12)}"
    name = example.id if len(example.id) <= 20 else f"…{example.id[-19:]}"
    return f"{name}{truth}\n{short(example.label, 12)} ({example.confidence:.0%})"
