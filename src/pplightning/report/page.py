"""Writing the figures, and the one self-contained page that shows them."""

import base64
import io
import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader
from PIL import Image

from pplightning.files import replacing, write_text
from pplightning.report.canvas import Drawing
from pplightning.report.content import Findings, Picture, format_metric

_WORDS = {"val": "validation", "train": "training", "feedforward": "feed-forward", "kl": "KL"}


def write_report(
    folder: Path,
    title: str,
    findings: Findings,
    published: Mapping[str, float],
    command: str,
    facts: Mapping[str, str],
    figure_format: str = "png",
) -> None:
    """`figures/` and `report.html`. `published` holds a paper's values of the same metrics."""
    for picture in findings.pictures:
        _save(picture, folder / "figures", figure_format)
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    environment.filters["png"] = lambda png: base64.b64encode(png).decode()
    environment.globals |= {"show": format_metric, "spell": _spelt}
    page = environment.get_template("page.html").render(
        title=title, findings=findings, published=published, command=command, facts=facts
    )
    write_text(folder / "report.html", page)


def _spelt(metric: str) -> str:
    words = " ".join(_WORDS.get(word, word) for word in re.split("[/_]", metric))
    return words[0].upper() + words[1:]


def _save(picture: Picture, folder: Path, figure_format: str) -> None:
    """An animation is a GIF in any format. Its vector file is its last frame."""
    last, animated = picture.frames[-1], len(picture.frames) > 1
    if figure_format != "png" and isinstance(last, Drawing):
        with replacing(folder / f"{picture.name}.{figure_format}") as file:
            file.write(last.vector(figure_format))
    elif not animated:
        with replacing(folder / f"{picture.name}.png") as file:
            file.write(last)
    if animated:
        first, *rest = (Image.open(io.BytesIO(png)).convert("RGB") for png in picture.frames)
        pauses = [700, *[220] * (len(rest) - 1), 1500]
        with replacing(folder / f"{picture.name}.gif") as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
