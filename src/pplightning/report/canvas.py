"""The look that all figures share."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

P = ParamSpec("P")

INPUT, PREDICTION, WINNER = "#8a919c", "#d9480f", "#1b7f3b"
_STYLE = {
    "text.parse_math": False,  # a label such as $x$ is text
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.dpi": 110,
}


def rendered(draw: Callable[P, Figure]) -> Callable[P, bytes]:
    """Turn a function that builds a figure into one that returns it as a PNG."""

    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> bytes:
        png = io.BytesIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            draw(*args, **kwargs).savefig(png, format="png")
        return png.getvalue()

    return render


def short(label: object, length: int = 16) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= length else text[: length - 1] + "…"


def draw_sample(
    axes: Axes, style: str, sample: np.ndarray, over: np.ndarray | None = None, under: bool = False
) -> None:
    """An image, or a sequence. `over` is an input to draw beneath a predicted sequence."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#d5d9de")
    if style == "image":
        grey = sample.shape[-1] == 1
        pixels = sample[..., 0] if grey else sample.clip(0, 1)
        axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        return
    layers = [(sample, "#212529")] if over is None else [(over, INPUT), (sample, PREDICTION)]
    reference = layers[0][0][:6]
    gap = 1.1 * np.ptp(np.nan_to_num(reference), axis=1).max()
    for values, colour in layers[:: -1 if under else 1]:
        if style == "handwriting":
            axes.plot(values[0], values[1], color=colour, linewidth=1.6)
            axes.set_aspect("equal", adjustable="datalim")
        else:  # the first channels, one under the other
            offsets = np.nan_to_num(reference).mean(1) + gap * np.arange(len(reference))
            axes.plot(values[:6].T - offsets, color=colour, linewidth=1.1)
