"""A long recording, with the events that were found in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pplightning.report.canvas import rendered, short

_WRONG, _LINE = "#c92a2a", "#343a40"
_CHANNELS, _ROWS, _EVENTS_A_ROW, _POINTS = 8, 6, 10, 1500


class Mark(NamedTuple):
    """A labelled span of steps. It is `wrong` if it is a false alarm or a miss."""

    label: str
    start: int
    end: int
    wrong: bool


@dataclass(frozen=True)
class Marked:
    """`x` is (channels, time), and `times` are the readings of `clock` at its steps."""

    name: str
    x: np.ndarray
    channels: Sequence[str]
    times: np.ndarray
    clock: str
    found: Sequence[Mark]
    truth: Sequence[Mark]

    @cached_property
    def lines(self) -> np.ndarray:
        """The first few channels, each from 0 to 1."""
        x = self.x[:_CHANNELS]
        low, high = (extreme.reduce(x, 1, keepdims=True) for extreme in (np.fmin, np.fmax))
        return (x - low) / np.where(high > low, high - low, 1)

    def mistakes(self) -> list[tuple[int, int]]:
        """Where there is a miss, a false alarm or both."""
        spans: list[tuple[int, int]] = []
        for start, end in sorted(m[1:3] for m in (*self.found, *self.truth) if m.wrong):
            if spans and start < spans[-1][1]:
                start, end = spans[-1][0], max(end, spans.pop()[1])
            spans.append((start, end))
        return spans


@rendered
def whole(recording: Marked, classes: Sequence[str]) -> Figure:
    """The recording, wrapped into rows like a text."""
    steps, marks = recording.x.shape[1], [*recording.found, *recording.truth]
    usual = np.median([mark.end - mark.start for mark in marks]) if marks else steps
    rows = int(np.clip(np.ceil(steps / usual / 2 / _EVENTS_A_ROW), 1, _ROWS))
    figure = Figure((11, 0.5 + rows * _height(recording)), layout="constrained")
    edges = np.linspace(0, steps, rows + 1).astype(int)
    for row, axes in enumerate(figure.subplots(rows, squeeze=False)[:, 0]):
        _draw(axes, recording, edges[row], edges[row + 1], classes, ticks=10)
    axes.set_xlabel(short(recording.clock, 40))
    if names := sorted({mark.label for mark in marks})[:30]:
        keys = [Patch(color=_colour(name, classes), alpha=0.6) for name in names]
        figure.legend(keys, [f" {short(n)}" for n in names], loc="outside upper center", ncols=6)
    return figure


@rendered
def close_ups(places: Sequence[tuple[Marked, tuple[int, int]]], classes: Sequence[str]) -> Figure:
    """A panel for each (recording, (start, end)), with some steps on either side."""
    columns = min(3, len(places))
    rows = -(-len(places) // columns)
    figure = Figure((3.7 * columns, rows * (0.4 + _height(places[0][0]))), layout="constrained")
    for number, (recording, (start, end)) in enumerate(places):
        axes, around = figure.add_subplot(rows, columns, number + 1), (end - start) // 2
        last = min(recording.x.shape[1], end + around)
        _draw(axes, recording, max(0, start - around), last, classes, ticks=3)
        axes.set_xlabel(f"{short(recording.clock)} in {short(recording.name, 30)}")
    return figure


def _height(recording: Marked) -> float:
    return max(1.3, 0.8 + 0.17 * len(recording.lines))


def _colour(label: str, classes: Sequence[str]) -> tuple[float, float, float, float]:
    place = classes.index(label)
    return colormaps["tab20"]((2 * place + place // 10) % 20)


def _draw(
    axes: Axes, recording: Marked, first: int, last: int, classes: Sequence[str], ticks: int
) -> None:
    """Draw the steps from `first` to `last`, with the events shaded and the true labels below."""
    count, stride = len(recording.lines), max(1, (last - first) // _POINTS)
    # Each stride's lowest and highest value, so that no peak is lost.
    starts, part = np.arange(0, last - first, stride), recording.lines[:, first:last]
    extremes = np.stack([extreme.reduceat(part, starts, 1) for extreme in (np.fmin, np.fmax)], 2)
    for place, line in enumerate(extremes.reshape(count, -1)):
        axes.plot((first + starts).repeat(2), count - 1 - place + line, color=_LINE, lw=0.6)

    for marks, low, high, alpha in (
        (recording.found, 0, count, 0.3),
        (recording.truth, -0.1 * count, -0.03 * count, 0.9),
    ):
        shown = [mark for mark in marks if mark.start < last and first < mark.end]
        bars = [(mark.start, mark.end - mark.start) for mark in shown]
        colours = [_colour(mark.label, classes) for mark in shown]
        axes.broken_barh(bars, (low, high - low), facecolors=colours, alpha=alpha)
        few, above = len(shown) <= 2 * ticks, not low
        named = [mark for mark in shown if first <= (mark.start + mark.end) / 2 < last]
        for mark in named if few else [mark for mark in named if mark.wrong][:50]:
            axes.text(
                (mark.start + mark.end) / 2,
                high if above else low - 0.02 * count,
                "✗ " * mark.wrong + short(mark.label, max(6, 14 * ticks // len(shown))) * few,
                ha="center",
                va="bottom" if above else "top",
                size=8,
                color=_WRONG if mark.wrong else _LINE,
            )

    axes.set_xticks(*_ticks(recording.times, first, last, ticks))
    names = [short(name, 12) for name in recording.channels[:count] or range(1, count + 1)]
    axes.set_yticks(count - 0.5 - np.arange(count), names, size=7.5)
    axes.set(xlim=(first, last), ylim=(-0.28 * count if recording.truth else 0, 1.15 * count))
    axes.spines["left"].set_visible(False)
    axes.tick_params("y", length=0)


def _ticks(times: np.ndarray, first: int, last: int, count: int) -> tuple[np.ndarray, list[str]]:
    """Steps and their times: round ones, if the clock is a number that only rises."""
    shown = times[first:last]
    if shown.dtype.kind in "iuf" and (np.diff(shown) >= 0).all():
        values = np.asarray(MaxNLocator(count + 1).tick_values(shown[0], shown[-1]))
        values = values[(shown[0] <= values) & (values <= shown[-1])]
        return first + np.searchsorted(shown, values), [f"{value:.13g}" for value in values]
    steps = np.unique(np.linspace(0, len(shown) - 1, count // 2 + 2).astype(int))
    return first + steps, [str(time)[-16:] for time in shown[steps].tolist()]
