"""The few-shot model of images: its settings, its terms, and what it takes for unknown."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Observation, Solution, Term
from pplightning.inference.deformations.images import ImageWarp
from pplightning.inference.likelihoods import Gaussian
from pplightning.inputs.base import Samples
from pplightning.inputs.images import ImageInputs, at_most
from pplightning.inputs.ink import background
from pplightning.inputs.symbols import SymbolInputs, are_symbols
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.methods.fewshot.images.terms import ImageTemplate, Placement, smoothness, turned
from pplightning.methods.fewshot.images.view import View
from pplightning.registry import Spec, register

_VARIANCE = 0.035**2  # of the noise on each value of the view
_MOST_STORED = 5000  # warped examples in the bank, which the classes share equally
_TURNS = 24  # with `turns`, each example is stored at this many angles,
_MOST_TURNED = 32  # and a class keeps this many examples at most
_SURVEYED = 60  # this many examples decide whether the images are symbols
_COUNTS = 0.8  # from this precision on, the user is told that place or size matters
_POOR = 0.75  # under this held-out accuracy, the user is advised to try photos
_FORMLESS = 100.0  # added to the unknown score of a blank image, or of noise


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    turns: bool = False  # whether an image may be turned any way
    framed: bool = True  # whether symbols on plain paper are cut out
    warp: float = 1.0  # the warp's prior spread, relative to the usual one
    elastic: float = 1.0  # a further factor on the spread of the warp's elastic part
    steps: int = 2
    bank: int = 128  # the most warped examples that are stored for a class
    survivors: int = 16  # examples that are refined, in all
    refined: int = 4  # the most of them in one class
    edges: float = 0.7  # the edge maps' share of the view
    overlap: float = 0.8  # how far the errors of a class's exemplars count as correlated
    gathering: float = 0.4  # the extra cost of errors that gather in one spot
    # The terms' usual precisions.
    template: float = 7.0
    place: float = 0.3
    size: float = 0.3


@register("image_experts")
class ImageExperts(FewShotExperts):
    """A class explains an image as a mixture of its examples, each smoothly warped.

    Symbols on plain paper are cut out first. Their place and size are then terms of their own,
    which count for little unless held-out examples show that they tell the classes apart.
    """

    SETTINGS: ClassVar[type] = Settings
    MOST = 1024
    inputs: ImageInputs
    light_ground: Tensor  # whether the examples lie on a light background, which the view inverts
    chunk = 16  # so that the refined examples stay in a core's cache

    def __init__(self, **spec: Any) -> None:
        super().__init__(**spec)
        self.register_buffer("light_ground", torch.tensor(False))
        if self.settings.turns:
            self.MOST = _MOST_TURNED  # type: ignore[misc]

    def suited(self, samples: Samples, classes: int) -> Spec:
        inputs, plain = super().suited(samples, classes), self.inputs
        some = np.unique(np.linspace(0, len(samples) - 1, _SURVEYED).astype(int))
        pages = [at_most(plain.pixels(samples[i][None]), 256) for i in some]
        pages = [page.expand(-1, plain.channels, -1, -1) for page in pages]
        if not self.settings.framed or not are_symbols(pages):
            return inputs
        return inputs | {"part": "symbol_inputs", "turns": self.settings.turns}

    def survey(self, examples: Observation) -> None:
        lighter = background(examples.values) > examples.values.mean((1, 2, 3))
        self.light_ground = (lighter.float().mean() > 0.9) & (not self.framed)

    @property
    def framed(self) -> bool:
        return isinstance(self.inputs, SymbolInputs)

    def description(self) -> str | None:
        """What the fit has made of the images, for the user."""
        if not self.framed:
            return None
        counted = [k for k in ("place", "size") if self.inference.precisions[k] > _COUNTS]
        note = "These are symbols on plain paper, so each is cut out and brought to one size."
        if counted:
            return f"{note} The examples show that {' and '.join(counted)} on the page matters."
        return f"{note} Its place and size on the page count for little."

    def advice(self, setting: str) -> str | None:
        """A hint to try `setting`, which asks for photos, if colour images are read badly."""
        if self.held_out is None or self.inputs.channels == 1:
            return None
        if (right := np.equal(self.held_out.truth, self.held_out.answers).mean()) >= _POOR:
            return None
        return (
            f"Only {right:.0%} of the held-out examples were right. If these are photographs, "
            f"try {setting}, which adds a pretrained backbone."
        )

    def usual_precisions(self) -> dict[str, float]:
        names = ("template", "place", "size") if self.framed else ("template",)
        return {name: getattr(self.settings, name) for name in names}

    def updates(self) -> Spec:
        shots = self.shots * (2 if self.settings.turns else 1)  # an example may match at two turns
        classes = max(1, self.settings.survivors // min(shots, self.settings.refined))
        return {"blocks": {"warp": {"update": {"part": "template_step"}}}, "shortlist": classes}

    def terms(self) -> dict[str, Term]:
        terms: dict[str, Term] = {"template": self._template()}
        for measure in ("place", "size") if self.framed else ():
            terms[measure] = Placement(measure, self.examples, self.owners)
        return terms

    def _template(self) -> ImageTemplate:
        # Numba is slow to import.
        from pplightning.methods.fewshot.images.compiled_warp import CompiledWarp

        settings, turns = self.settings, _TURNS if self.settings.turns else 1
        # A symbol that has been cut out is nearly in place already.
        spreads = (0.06, 0.09) if self.framed else (0.1, 0.15)
        shift, affine, elastic = (settings.warp * s for s in (*spreads, 0.08 * settings.elastic))
        images = self.examples.features.get("symbol", self.exemplars)
        stored = min(settings.bank, _MOST_STORED // len(self.classes))
        return ImageTemplate(
            turned(images, turns) if settings.turns else images,
            self.owners.repeat_interleave(turns),
            self._view(),
            Gaussian(_VARIANCE),
            [CompiledWarp(shift, affine, elastic, normalised=True)],
            draws=max(1, stored // (self.shots * turns)),
            refined=min(settings.refined, 2 * int(self.owners.bincount().max())),
            overlap=settings.overlap,
            floor=1e-4 / _VARIANCE,
            redrawn=[ImageWarp(shift, affine, elastic)],
            turns=turns,
            # With many examples, the mixture itself makes up for a spot that one of them lacks.
            gathering=settings.gathering * min(1, 4 / self.shots),
        )

    def _view(self) -> View:
        rounds = self.settings.turns and not self.framed
        return View(self.exemplars.mean(0), self.light_ground, rounds, self.settings.edges)

    def prepared(self, observed: Observation) -> Observation:
        """A symbol with hidden parts is cut out again, once those are filled."""
        inputs = self.inputs
        if isinstance(inputs, SymbolInputs) and (
            observed.mask is not None or not observed.features
        ):
            return replace(observed, features=inputs.cut_out(self._view().filled(observed)))
        return observed

    def strangeness(self, solution: Solution, observed: Observation) -> Tensor:
        """The `misfit`, and far more for an image that is much less smooth than any example."""
        least = self.derived("smoothness", lambda: smoothness(self.examples).quantile(0.02))
        formless = smoothness(observed) < (least - 0.15).minimum(0.55 * least)
        return self.misfit(solution, observed) + _FORMLESS * formless

    def threshold_below(self, strangers: Tensor) -> float:
        return min(super().threshold_below(strangers), _FORMLESS / 2)

    def misfit(self, solution: Solution, observed: Observation) -> Tensor:
        """F₁ − (F₂ − F₁) / 2, from the two lowest energies of the template.

        The other terms are left out, since a symbol is not unknown for its place or size.
        """
        energy = solution.energies["template"] / self.inference.precisions["template"]
        lowest = energy.topk(min(2, energy.shape[1]), largest=False).values
        return 1.5 * lowest[:, 0] - 0.5 * lowest[:, -1]
