"""task=sample: images that the model makes up, and a walk from one input to another."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.files import replacing
from pplightning.models.abilities import Draws, DrawsClasses
from pplightning.registry import register
from pplightning.report.content import Findings, Look, Picture
from pplightning.tasks.base import Context, Task

_MOST, _SHOWN = 100_000, 48  # images in samples.npz, and in a figure
_STEPS = 10  # of the walk
_FEWEST_CODES, _MOST_CODES = 20, 2000  # of real images, whose spread is measured


@register("sample")
class Sample(Task):
    """Writes `samples.npz`, with the draws as `x` and the walk as `walk`.

    The walk is a straight line between two codes, by default those of the first two samples.
    A model that draws classes gives one image of each, with the labels as `y`, and walks between
    two samples' classes.
    """

    def __init__(
        self, samples: int = _SHOWN, source: object = None, target: object = None, seed: int = 0
    ) -> None:
        require_count("samples", samples)
        require_count("seed", seed, least=0)
        if samples > _MOST:
            raise InputError(f"samples={samples} is over the limit of {_MOST:,}.")
        self.samples, self.source, self.target, self.seed = samples, source, target, seed

    def run(self, context: Context) -> Findings:
        by_class = isinstance(context.stored, DrawsClasses)
        if not by_class:
            context.able(Draws, "task=sample needs a model with a VAE, or with downward blocks")
        elif context.stored.inputs.style != "image":
            raise InputError("task=sample needs a model of images.")
        context, look = context.of_any_split(), context.look()
        second = f"at:{min(1, len(context.samples) - 1)}" if self.target is None else self.target
        ends = [context.pick(end).x for end in (self.source, second)]
        model: Any = context.stored
        arrays: dict[str, Any] = {}
        if by_class:
            one_hot, decode = torch.eye(len(model.classes)), model.draw
            first, last = (one_hot[model.predict_proba(end).argmax(1)] for end in ends)
            images, arrays["y"] = decode(one_hot), np.array(model.classes.tolist())
        else:
            (first, last), decode = map(model.encode, ends), model.decode
            images = model.sample(self.samples, self.seed)
        arrays["x"] = look.draw(images)
        arrays["walk"] = look.draw(decode(first.lerp(last, torch.linspace(0, 1, _STEPS)[:, None])))
        with replacing(context.folder / "samples.npz") as file:
            np.savez(file, **arrays)

        findings = Findings(notes=[f"{len(images):,} drawn images are in samples.npz."])
        if context.figures:
            if by_class:
                caption = "The image that the layers predict when each class is clamped in turn."
                drawn = [_sheet("samples", "Each class", caption, look, images, arrays["y"])]
            else:
                drawn = self._drawn_by_vae(model, images, context.samples, look)
            given = [look.draw(chunk.values[0]) for end in ends for chunk in model.observe(end)]
            walk = _walk(look, given, arrays["walk"], "class" if by_class else "code")
            findings.pictures = [*drawn, walk]
        return findings

    def _drawn_by_vae(self, vae: Draws, images: Tensor, data: Split, look: Look) -> list[Picture]:
        caption = (
            "Images decoded from random codes. These come from the prior, a standard Gaussian. "
            "A VAE that was trained briefly, or for sharp reconstructions, puts real images in a "
            "small part of the prior, and draws blanks or blots elsewhere."
        )
        pictures = [_sheet("samples", "Samples from the prior", caption, look, images)]
        if len(data) >= _FEWEST_CODES:
            codes = vae.encode(data.x[:: len(data) // _MOST_CODES + 1])
            # A sum of the deviations with Gaussian weights has the codes' own covariance.
            random = torch.Generator().manual_seed(self.seed)
            weights = torch.randn(min(self.samples, _SHOWN), len(codes), generator=random)
            near = codes.mean(0) + weights @ (codes - codes.mean(0)) / len(codes) ** 0.5
            caption = (
                "Images decoded from random codes that have the mean and the covariance of the "
                f"codes of {len(codes):,} real images."
            )
            title = "Samples from near the data"
            pictures.append(_sheet("samples_near_data", title, caption, look, vae.decode(near)))
        return pictures


def _sheet(
    name: str, title: str, caption: str, look: Look, images: Tensor, labels: Iterable[Any] = ()
) -> Picture:
    """The first of the images in rows, each under its label if it has one."""
    from pplightning.report.canvas import short
    from pplightning.report.samples import Cell, grid, wrapped

    cells = list(map(Cell, look.draw(images[:_SHOWN]), chain(map(short, labels), repeat(""))))
    return Picture(name, title, caption, [grid(look, wrapped(cells, 12))])


def _walk(look: Look, ends: Sequence[np.ndarray], steps: np.ndarray, between: str) -> Picture:
    from pplightning.report.samples import Cell, grid

    cells = [Cell(image, f"{step / (len(steps) - 1):.0%}") for step, image in enumerate(steps)]
    row = [Cell(ends[0], "source", marked=True), *cells, Cell(ends[1], "target", marked=True)]
    caption = (
        "The framed images are the two inputs. Between them is what the model draws at each share "
        f"of the way along a straight line from the source's {between} to the target's."
    )
    return Picture("walk", "A walk between two inputs", caption, [grid(look, [row])])
