"""Figures made of inputs and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from pplightning.report.canvas import WINNER, draw_sample, rendered, short
from pplightning.report.content import Example

_CELL = 0.95  # inches


@dataclass(frozen=True)
class Cell:
    sample: np.ndarray
    title: str = ""
    over: np.ndarray | None = None  # the input that a predicted sequence is drawn over
    marked: bool = False
    under: bool = False  # draw the prediction under that input instead


@rendered
def grid(
    style: str, rows: Sequence[Sequence[Cell]], names: Sequence[str] = (), scale: float = 1.0
) -> Figure:
    """Rows of samples, each row named at its left. Laid out by hand, which is much quicker."""
    side = _CELL * scale
    wide = side * (1.5 if style == "series" else 1)
    headroom = [0.08 + 0.16 * max(len(c.title.splitlines()) for c in row) for row in rows]
    left, gap = 0.42 if names else 0.1, 0.1
    width = left + max(map(len, rows)) * (wide + gap)
    height = sum(headroom) + len(rows) * side + 0.1
    figure, top = Figure((width, height)), height
    for number, row in enumerate(rows):
        top -= headroom[number] + side
        for column, cell in enumerate(row):
            corner = left + column * (wide + gap)
            axes = figure.add_axes((corner / width, top / height, wide / width, side / height))
            draw_sample(axes, style, cell.sample, cell.over, cell.under)
            longest = max(map(len, cell.title.split("\n")))
            size = min(9, 112 * (wide + gap) / max(1, longest))  # points, so that it fits the cell
            axes.set_title(cell.title, y=1, pad=3, size=size, color=WINNER if cell.marked else "k")
            if cell.marked:
                axes.spines[:].set(color=WINNER, linewidth=3)
            if names and column == 0:
                axes.set_ylabel(names[number])
    return figure


def wrapped(cells: Sequence[Cell], columns: int) -> list[Sequence[Cell]]:
    return [cells[first : first + columns] for first in range(0, len(cells), columns)]


def decisions(examples: Sequence[Example], columns: int = 8) -> bytes:
    """Inputs with their labels, and under each the explanation that won."""
    rows: list[Sequence[Cell]] = []
    names = []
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
    return grid(examples[0].style, rows, names, scale=1.1)


def _verdict(example: Example) -> str:
    known = short(example.id) if example.truth is None else f"true: {short(example.truth, 10)}"
    return f"{known}\n{short(example.label, 10)} ({example.confidence:.0%})"
