"""task=restore: part of the input is missing, and the model imagines it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pplightning.errors import InputError, require_count
from pplightning.inference import Observation
from pplightning.models.abilities import ChangesItsMind, FillsGaps
from pplightning.registry import register
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context, Task
from pplightning.tasks.iterations import show_iterations
from pplightning.tasks.restore_sequences import restore_sequences


@register("restore")
class Restore(Task):
    """Hides a region and infers it, as the thesis does with an aeroplane's wing.

    `region` is [top, left, height, width] in the model's pixels, or [start, length] in a sequence.
    """

    def __init__(self, source: object, region: Sequence[int] | None, steps: int) -> None:
        require_count("steps", steps)
        self.source, self.region, self.steps = source, region, steps

    def run(self, context: Context) -> Findings:
        if isinstance(context.model, FillsGaps):
            return restore_sequences(context, self.source, self.region)
        needs = (
            "task=restore needs a latent_*, predictive or pcn_bidirectional run, "
            "or experts of sequences"
        )
        able: Any = context.able(ChangesItsMind, needs)
        return self._image(context, able.using(steps=self.steps))

    def _image(self, context: Context, model: Any) -> Findings:
        (whole,) = model.observe(context.pick(self.source).x)
        seen = self._seen(whole.values)
        # The region is painted over with the colour of the image's edge, as a wing is with sky.
        rim = torch.ones_like(seen[0, 0])
        rim[1:-1, 1:-1] = False
        backdrop = whole.values[..., rim & seen[0, 0]].median(-1).values.nan_to_num()
        damaged = whole.values.where(seen, backdrop[..., None, None])
        start = model.first_belief(Observation(damaged))

        cases = {
            "whole": ("Then shown the whole image", whole),
            "damaged": ("Shown only the damaged image", Observation(damaged, seen)),
        }
        findings, results = Findings(), {"original": whole.values, "damaged": damaged}
        findings.metrics["restore/error_before"] = _error(damaged, whole.values, seen)
        for case, (title, observed) in cases.items():
            belief = model.believe(observed, start, trace=True)
            results[f"belief,\nshown {case}"] = prediction = belief.best(belief.prediction)
            findings.metrics[f"restore/error_shown_{case}"] = _error(prediction, whole.values, seen)
            findings.pictures += show_iterations(context, belief, f"restore_{case}", title)
        if context.figures:
            from pplightning.report.samples import Cell, grid

            cells = [Cell(model.inputs.drawable(x[0]), name) for name, x in results.items()]
            caption = (
                "Both beliefs start at the damaged image. The first is then shown the whole image, "
                "as in the thesis. The second never sees the region, and is told only where it is. "
                "The errors above are root mean squares within the region."
            )
            overview = grid("image", [cells], scale=1.8)
            findings.pictures.insert(0, Picture("restore", "Restoration", caption, [overview]))
        return findings

    def _seen(self, image: Tensor) -> Tensor:
        """A mask of the image that is false within the region."""
        height, width = image.shape[2:]
        default = [height // 2, width // 3, height // 3, width // 3]
        match self.region or default:
            case [int(top), int(left), int(rows), int(columns)] if (
                0 <= top < top + rows <= height
                and 0 <= left < left + columns <= width
                and rows * columns < height * width
            ):
                seen = torch.ones_like(image, dtype=torch.bool)
                seen[..., top : top + rows, left : left + columns] = False
                return seen
        raise InputError(
            f"region={self.region} is not a [top,left,height,width] that lies inside the model's "
            f"{height} × {width} pixels and leaves some of them."
        )


def _error(image: Tensor, original: Tensor, seen: Tensor) -> float:
    """The root mean square error within the region."""
    return (image - original)[~seen].square().mean().sqrt().item()
