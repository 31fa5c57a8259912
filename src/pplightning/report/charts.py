"""Figures with axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from pplightning.report.canvas import rendered, short

_MOST_LINES = 10


@rendered
def curves(history: Sequence[Mapping[str, float]]) -> Figure:
    """A panel for each logged quantity, with its training and validation values by epoch."""
    quantities = list(dict.fromkeys(key.split("/")[1] for key in history[0] if "/" in key))
    figure = Figure((3.3 * len(quantities), 2.7), layout="constrained")
    panels = figure.subplots(1, len(quantities), squeeze=False)[0]
    for axes, quantity in zip(panels, quantities, strict=True):
        for stage, name in (("train", "training"), ("val", "validation")):
            key = f"{stage}/{quantity}"
            if points := [(row["epoch"], row[key]) for row in history if key in row]:
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
        axes.set(title="KL" if quantity == "kl" else quantity, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panels[0].legend()
    return figure


@rendered
def confusion(counts: np.ndarray, classes: Sequence[object]) -> Figure:
    """Rows are true classes, shaded by the share of their samples."""
    side = min(2 + 0.36 * len(classes), 10)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(classes) <= 40:
        names = [short(name) for name in classes]
        slanted = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 2 else {}
        axes.set_xticks(range(len(names)), names, **slanted)  # type: ignore[arg-type]
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            text = str(counts[row, column])
            axes.text(column, row, text, ha="center", va="center", color=colour, size=7.5)
    return figure


@rendered
def traces(probabilities: np.ndarray, free_energy: np.ndarray, classes: Sequence[object]) -> Figure:
    """Class probabilities (iteration, class) and free energy (iteration,)."""
    figure = Figure((9, 3), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    shown = np.sort(np.argsort(-probabilities.max(0))[:_MOST_LINES])
    lines = left.plot(probabilities[:, shown])
    names = [short(classes[index]) for index in shown]
    left.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5))
    left.set(xlabel="iteration", ylabel="class probability", ylim=(-0.03, 1.03))
    right.plot(free_energy, color="#212529")
    right.set(xlabel="iteration", ylabel="free energy (nats)")
    return figure


@rendered
def spread(metric: str, settings: Mapping[str, Sequence[float]]) -> Figure:
    """Each setting's runs as dots, with their mean and standard deviation."""
    longest = max(map(len, settings))
    figure = Figure((5 + 0.07 * longest, 1 + 0.3 * len(settings)), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(settings.values()):
        deviation = np.std(values, ddof=1) if len(values) > 1 else 0
        axes.plot(values, [row] * len(values), ".", color="#adb5bd")
        axes.errorbar(np.mean(values), row, xerr=deviation, fmt="o", capsize=3, color="C0")
    axes.set_yticks(range(len(settings)), list(settings))
    axes.set(xlabel=metric, ylim=(len(settings) - 0.5, -0.5))
    axes.grid(axis="x", color="#e9ecef")
    return figure


@rendered
def severities(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Figure:
    """A panel for each kind of damage, with each model's accuracy by severity."""
    figure = Figure((10, 7), layout="constrained")
    grid = figure.subplots(len(panels) // 4 + 1, 4, sharey=True).ravel()
    for axes, (damage, models) in zip(grid, panels.items(), strict=False):
        lines = [axes.plot(list(s), list(s.values()), marker=".")[0] for s in models.values()]
        axes.set(title=damage, ylim=(0, 1.02), xticks=list(next(iter(models.values()))))
    for spare in grid[len(panels) :]:
        spare.axis("off")
    grid[-1].legend(lines, list(models), loc="center")
    return figure


@rendered
def scatter(points: np.ndarray, labels: np.ndarray | None, axis_names: Sequence[str]) -> Figure:
    """Points (n, 2), coloured by class. If the classes are few, each is named at its median."""
    figure = Figure((6.4, 4.8), layout="constrained")
    axes, size = figure.subplots(), float(np.clip(12_000 / len(points), 3, 30))
    groups = np.zeros(len(points)) if labels is None else labels
    classes, numbers = np.unique(groups, return_inverse=True)
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    axes.scatter(points[:, 0], points[:, 1], size, palette(numbers % palette.N), lw=0)
    axes.set(xlabel=axis_names[0], ylabel=axis_names[1])
    if labels is not None and len(classes) <= palette.N:
        names = [short(label) for label in classes]
        for number, name in enumerate(names):
            x, y = np.median(points[numbers == number], axis=0)
            box = {"boxstyle": "round", "fc": "white", "ec": palette(number), "alpha": 0.85}
            axes.text(x, y, name, ha="center", va="center", weight="bold", bbox=box)
        keys = [Patch(color=palette(number)) for number in range(len(names))]
        figure.legend(keys, names, title="class", loc="outside right center")
    return figure
