"""Writing the figures, and the one self-contained page that shows them."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader
from PIL import Image

from pplightning.files import replacing, write_text
from pplightning.report.content import Findings, Picture, format_metric


def write_report(
    folder: Path,
    title: str,
    findings: Findings,
    published: Mapping[str, float],
    facts: Mapping[str, str],
) -> None:
    """`figures/` and `report.html`. `published` holds a paper's values of the same metrics."""
    for picture in findings.pictures:
        _save(picture, folder / "figures" / picture.file_name)
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    environment.filters["png"] = lambda png: base64.b64encode(png).decode()
    page = environment.get_template("page.html").render(
        title=title, findings=findings, published=published, facts=facts, show=format_metric
    )
    write_text(folder / "report.html", page)


def _save(picture: Picture, path: Path) -> None:
    with replacing(path) as file:
        if len(picture.frames) == 1:
            file.write(picture.frames[0])
            return
        first, *rest = (Image.open(io.BytesIO(png)).convert("RGB") for png in picture.frames)
        pauses = [700, *[220] * (len(rest) - 1), 1500]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
