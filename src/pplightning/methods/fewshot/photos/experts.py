"""The few-shot model of photographs: that of images, with terms for a backbone's features."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import Account, Belief, Observation, Solution, State, Term
from pplightning.inference.belief import concatenate
from pplightning.inputs.base import Samples
from pplightning.inputs.photos import PhotoInputs, suitable_side, unpacked
from pplightning.inputs.symbols import sampled
from pplightning.methods.fewshot.images import experts as images
from pplightning.methods.fewshot.photos.terms import Share, patch_errors, whitening
from pplightning.networks.backbone import PATCH, Backbone
from pplightning.registry import Spec, register
from pplightning.report.content import Look, Picture

_MOST_VIEWS = 8000  # the limit on examples times their turns; a fit's time grows with its square
_CELLS = 6  # the layout is a grid with this many cells a side
_ONE_EXAMPLE_ERROR = 0.25  # the worst patch's usual error, if there are no two examples to compare
_WORST = 3  # the errors of this many patches make the unknown score


@dataclass(frozen=True)
class Settings(images.Settings):
    weights: str | None = None  # a safetensors file of DINOv2, in place of the download
    # The terms' usual precisions.
    template: float = 2.0
    gist: float = 12.0
    layout: float = 12.0


@register("photo_experts")
class PhotoExperts(images.ImageExperts):
    """Beside the warped examples, a class explains two features from a frozen backbone.

    The `gist` says what a picture is of, and the `layout` what lies where in it. The examples'
    `patches` are kept as well, to find the parts of an input that are like nothing in them.
    """

    SETTINGS, MOST = Settings, 64
    inputs: PhotoInputs

    def __init__(self, backbone: Spec | None = None, **spec: Any) -> None:
        super().__init__(**spec)
        if backbone is not None:
            self.backbone = Backbone(**backbone)

    def suited(self, samples: Samples, classes: int) -> Spec:
        inputs: Spec = self.spec["inputs"]
        return inputs | {"side": inputs["side"] or suitable_side(samples, classes)}

    def survey(self, examples: Observation) -> None:
        super().survey(examples)
        self.backbone = Backbone.pretrained(self.settings.weights)
        self.spec = self.spec | {"backbone": self.backbone.spec}

    def description(self) -> str:
        return f"The backbone sees them {self.inputs.how_seen} (data.size={self.inputs.side})."

    def advice(self, setting: str) -> None:
        return None

    def usual_precisions(self) -> dict[str, float]:
        return {name: getattr(self.settings, name) for name in ("template", "gist", "layout")}

    def terms(self) -> dict[str, Term]:
        examples, owners = self.examples, self.owners
        whiten = whitening(examples.features["layout"], owners)
        return super().terms() | {
            "gist": Share("gist", examples, owners, ridge=0.3),
            "layout": Share("layout", examples, owners, ridge=0.1, whiten=whiten),
        }

    def prepared(self, observed: Observation, turns: bool = False) -> Observation:
        """With the backbone's features in place of the pixels, at eight turns if `turns`.

        It sees one picture at a time, because in bfloat16 a batch could change a result.
        """
        if "pixels" not in observed.features:
            return observed
        grids, features = observed.features["grid"], []
        for pixels, grid in zip(observed.features["pixels"], grids, strict=True):
            photo = unpacked(pixels, grid)
            seen = [self._described(view) for view in (_turned(photo) if turns else [photo])]
            features.append(
                {name: torch.cat([one[name] for one in seen])[None] for name in seen[0]}
            )
        return replace(observed, features=concatenate(features, self.device) | {"grid": grids})

    def as_examples(self, raw: Observation) -> Observation:
        most = _MOST_VIEWS // (8 if self.settings.turns else 1)
        if (count := len(raw) + len(self.owners)) > most:
            raise InputError(
                f"{count:,} photographs are over the limit of {most:,} in one model. "
                "Give fewer a class, such as with data.shots=8."
            )
        return self.prepared(raw, self.settings.turns)

    def _described(self, photo: Tensor) -> dict[str, Tensor]:
        tokens = self.backbone(photo)
        layout = functional.adaptive_avg_pool2d(tokens.patches.movedim(3, 1), _CELLS)
        patches = functional.normalize(tokens.patches.flatten(1, 2), dim=2)
        patches = functional.pad(patches, (0, 0, 0, self.inputs.patches - patches.shape[1]))
        return {
            "gist": tokens.gist,
            "layout": layout.flatten(2).mT.half(),
            "patches": patches.half(),
        }

    def _errors(self, observed: Observation, sample: int, examples: Tensor) -> Tensor:
        """The errors of one sample's patches, given some examples' patches: (rows, columns)."""
        rows, columns = observed.features["grid"][sample].int().tolist()
        patches = observed.features["patches"][sample, 0, : rows * columns]
        errors = patch_errors(patches, examples).view(rows, columns)
        if observed.mask is None:
            return errors
        seen = self.inputs.cropped(observed.mask[sample, :1].float(), rows, columns)
        return errors * (functional.adaptive_avg_pool2d(seen, (rows, columns))[0] > 0.9)

    def misfit(self, solution: Solution, observed: Observation) -> Tensor:
        """The log error of the worst patches in the winning class, and its free energy."""
        energy, slots = solution.free_energy.min(1)
        winners = solution.state.hypotheses.gather(1, slots[:, None])[:, 0]
        stored, worst = self.examples.features["patches"], []
        for sample, winner in enumerate(winners):
            errors = self._errors(observed, sample, stored[self.owners == winner]).flatten()
            worst.append(errors.topk(min(_WORST, len(errors))).values.mean())
        score = (torch.stack(worst) + 0.01).log()
        if len(self.classes) == 1:
            return score
        # Dividing by the precisions makes energies comparable between fits. The template's counts
        # four times, because a log error varies more than a class's share does.
        precisions = self.inference.precisions
        scale = (precisions["gist"] + precisions["layout"] + 4 * precisions["template"]) / 3
        return energy / scale + 0.25 * score

    def _unexplained(self, observed: Observation) -> list[Tensor]:
        stored = self.examples.features["patches"]
        return [self._errors(observed, sample, stored) for sample in range(len(observed))]

    def unexplained(self, x: Any) -> list[np.ndarray]:
        """For each photograph a map of its size, from 0 where an example has the same patch."""
        photos, _ = self.inputs.check(x)
        with self.evaluating():
            maps = [errors for chunk in self.observe(x) for errors in self._unexplained(chunk)]
        return [
            self.inputs.resized(errors[None, None], photo.shape[:2])[0, 0].cpu().numpy()
            for errors, photo in zip(maps, photos, strict=True)
        ]

    def believe(
        self, observed: Observation, start: State | None = None, trace: bool = False
    ) -> Belief:
        """With the errors of the layout and of the patches drawn at the size of the thumbnail."""
        belief = super().believe(observed, start, trace)
        terms, nothing = dict(belief.terms), observed.values.new_zeros(1, 1)

        def drawn(maps: Tensor, grid: Tensor) -> Tensor:
            """(map, any rows, any columns) as thumbnails of the photograph."""
            fitting = self.inputs.resized(maps[:, None], (PATCH * grid).int().tolist())
            return self.inputs.thumbnail(fitting, nothing.expand(len(maps), 1))

        def account(maps: Iterable[Tensor], usual: Account) -> Account:
            error = torch.stack(list(map(drawn, maps, observed.features["grid"])))
            return replace(usual, error=error.expand_as(belief.error))

        with self.evaluating():
            if (layout := terms.get("layout")) and layout.error is not None:
                terms["layout"] = account(layout.error.unflatten(2, (_CELLS, _CELLS)), layout)
            terms["patches"] = account((e[None] for e in self._unexplained(observed)), Account())
        return replace(belief, terms=terms)

    def _usual_error(self) -> float:
        """The error that the worst patches of an example have, against the other examples'."""
        examples, stored = self.examples, self.examples.features["patches"]
        if len(examples) == 1:
            return _ONE_EXAMPLE_ERROR
        some = torch.linspace(0, len(examples) - 1, 8).long().unique().tolist()
        errors = (self._errors(examples, i, torch.cat([stored[:i], stored[i + 1 :]])) for i in some)
        return float(np.median([error.max().item() for error in errors]))

    def reasons(self, belief: Belief, look: Look) -> list[Picture]:
        from pplightning.methods.fewshot.figures import unexplained

        return [*super().reasons(belief, look), unexplained(belief, look, self._usual_error())]


def _turned(photo: Tensor) -> Iterator[Tensor]:
    """At every eighth of a turn, the unturned first. Mirror images fill the corners."""
    height, width = photo.shape[2:]
    eighth = photo.new_tensor([[[1, -height / width, 0], [width / height, 1, 0]]]) / math.sqrt(2)
    for view in (photo, sampled(photo, eighth, (height, width), "reflection")):
        yield from (view.rot90(quarters, (2, 3)) for quarters in range(4))
