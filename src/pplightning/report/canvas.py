"""The look that all figures share."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec

import matplotlib as mpl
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
    "pdf.fonttype": 42,  # TrueType: many publishers refuse the default, Type 3
}


class Drawing(bytes):
    """A figure's PNG file, which keeps the figure so that it can be had in other formats too."""

    figure: Figure

    def vector(self, suffix: str) -> bytes:
        """The same figure as a `pdf` or `svg` file."""
        with _styled():
            return _file(self.figure, suffix, dpi=300)  # the resolution of the images in it


def rendered(draw: Callable[P, Figure]) -> Callable[P, Drawing]:
    """Turn a function that builds a figure into one that returns it drawn, in the shared look."""

    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> Drawing:
        with _styled():
            figure = draw(*args, **kwargs)
            drawing = Drawing(_file(figure, "png"))
        drawing.figure = figure
        return drawing

    return render


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _file(figure: Figure, suffix: str, dpi: float | None = None) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=dpi)
    return file.getvalue()


def short(label: object, length: int = 16) -> str:
    """A label on one line, cut to at most `length` characters."""
    text = " ".join(str(label).split())
    return text if len(text) <= length else text[: length - 1] + "…"
