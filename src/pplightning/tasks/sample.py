"""task=sample: images that the model makes up, and a walk from one input to another."""

from typing import Any

import numpy as np
import torch

from pplightning.errors import InputError, require_count
from pplightning.files import replacing
from pplightning.models.abilities import Draws, DrawsClasses
from pplightning.registry import register
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context, Task

_MOST, _SHOWN, _STEPS = 100_000, 48, 10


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
        if by_class:
            corners, decode = torch.eye(len(model.classes)), model.draw
            first, last = (corners[model.predict_proba(end).argmax(1)] for end in ends)
            images, titles = decode(corners), model.classes.astype(str).tolist()
            made = "Each class is clamped in turn, and the layers below predict its image."
        else:
            (first, last), decode = map(model.encode, ends), model.decode
            images, titles = model.sample(self.samples, self.seed), []
            made = "Images decoded from codes that were drawn at random from the prior."
        walk = look.draw(decode(first.lerp(last, torch.linspace(0, 1, _STEPS)[:, None])))
        drawn = look.draw(images)
        arrays: dict[str, Any] = {"x": drawn, "walk": walk}
        if titles:
            arrays["y"] = np.array(model.classes.tolist())
        with replacing(context.folder / "samples.npz") as file:
            np.savez(file, **arrays)
        findings = Findings(notes=[f"{len(drawn):,} drawn images are in samples.npz."])
        if context.figures:
            from pplightning.report.canvas import short
            from pplightning.report.samples import Cell, grid, wrapped

            names = map(short, titles or [""] * len(drawn))
            draws, steps = list(map(Cell, drawn[:_SHOWN], names)), list(map(Cell, walk))
            code = "class" if by_class else "code"
            between = f"The images along the straight line from one input's {code} to another's."
            findings.pictures = [
                Picture("samples", "Samples", made, [grid(look, wrapped(draws, 8))]),
                Picture("walk", "A walk between two inputs", between, [grid(look, [steps])]),
            ]
        return findings
