"""task=sample: images that the model makes up, and a walk from one input to another."""

import numpy as np
import torch

from pplightning.errors import InputError, require_count
from pplightning.files import replacing
from pplightning.models.abilities import Draws
from pplightning.registry import register
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context, Task

_MOST, _SHOWN, _STEPS = 100_000, 48, 10


@register("sample")
class Sample(Task):
    """Writes `samples.npz`, with the draws as `x` and the walk as `walk`.

    The walk is a straight line between two codes, by default those of the first two samples.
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
        model = context.able(Draws, "task=sample needs a model with a VAE")
        context, look = context.of_any_split(), context.look()
        second = f"at:{min(1, len(context.samples) - 1)}" if self.target is None else self.target
        first, last = (model.encode(context.pick(end).x) for end in (self.source, second))
        walk = look.draw(model.decode(first.lerp(last, torch.linspace(0, 1, _STEPS)[:, None])))
        drawn = look.draw(model.sample(self.samples, self.seed))
        with replacing(context.folder / "samples.npz") as file:
            np.savez(file, x=drawn, walk=walk)
        findings = Findings(notes=[f"{self.samples:,} drawn images are in samples.npz."])
        if context.figures:
            from pplightning.report.samples import Cell, grid, wrapped

            draws, steps = (list(map(Cell, images[:_SHOWN])) for images in (drawn, walk))
            made = "Images decoded from codes that were drawn at random from the prior."
            between = "The images along the straight line from one input's code to another's."
            findings.pictures = [
                Picture("samples", "Samples", made, [grid(look, wrapped(draws, 8))]),
                Picture("walk", "A walk between two inputs", between, [grid(look, [steps])]),
            ]
        return findings
