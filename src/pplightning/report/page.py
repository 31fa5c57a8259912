"""Writing the figures, and the one self-contained page that shows them."""

import base64
import io
import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader
from PIL import Image

from pplightning.files import replacing, write_text
from pplightning.report.content import Findings, Picture, format_metric

_WORDS = {"val": "validation", "train": "training", "feedforward": "feed-forward", "kl": "KL"}


def write_report(
    folder: Path,
    title: str,
    findings: Findings,
    published: Mapping[str, float],
    command: str,
    facts: Mapping[str, str],
) -> None:
    """`figures/` and `report.html`. `published` holds a paper's values of the same metrics."""
    for picture in findings.pictures:
        _save(picture, folder / "figures" / picture.file_name)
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


def _save(picture: Picture, path: Path) -> None:
    with replacing(path) as file:
        if len(picture.frames) == 1:
            file.write(picture.frames[0])
            return
        first, *rest = (Image.open(io.BytesIO(png)).convert("RGB") for png in picture.frames)
        pauses = [700, *[220] * (len(rest) - 1), 1500]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
