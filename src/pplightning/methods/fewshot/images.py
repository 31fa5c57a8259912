"""Few-shot experts of images."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from pplightning.inference import Deformation, Observation
from pplightning.inference.belief import Solution, concatenate
from pplightning.inference.deformations.images import ImageWarp
from pplightning.inference.filters import unit_norm
from pplightning.inference.likelihoods import Gaussian
from pplightning.inputs.ink import background
from pplightning.methods.fewshot.experts import Exemplars, FewShotExperts, Verdict, mixture
from pplightning.registry import Spec, build, construct, register

_SIDE, _DIRECTIONS = 28, 6  # edges are measured at this size, in this many directions
_VARIANCE = 0.035**2
_MOST_STORED = 20_000  # predictions, which many classes share out
_AT_ONCE = 12  # samples whose survivors fit in a core's cache


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    warp: float = 1.0  # the warp's prior spread, relative to the usual one
    elastic: float = 1.0  # that of its elastic part alone
    steps: int = 3
    bank: int = 512  # stored predictions a class, at most
    survivors: int = 24  # exemplars that are refined
    edges: float = 0.5  # the edge maps' share of the view
    overlap: float = 0.8  # how far the errors of a class's exemplars count as correlated


@register("image_experts")
class ImageExperts(FewShotExperts):
    """A class explains an image as a mixture of its exemplars, each smoothly warped.

    Errors are measured on a 14 × 14 view of unit norm: blurred colours, and edges by direction.
    `light_ground` says that the examples lie on a light background, which the view then inverts.
    """

    MOST, SHARPNESS = 1024, 7.0
    chunk = 120
    light_ground: Tensor

    def __init__(
        self, inputs: Spec, classes: Sequence[Any], size: int, inference: Spec, settings: Spec
    ) -> None:
        super().__init__(inputs, classes, size, inference)
        self.settings = construct(Settings, settings)
        self.register_buffer("light_ground", torch.tensor(False))

    @classmethod
    def specify(cls, inputs: Spec, classes: int, shots: int, settings: Spec) -> Spec:
        chosen = construct(Settings, settings)
        spreads = {"shift": 0.1, "affine": 0.15, "elastic": 0.08 * chosen.elastic}
        warp = {name: spread * chosen.warp for name, spread in spreads.items()}
        stored = min(chosen.bank, _MOST_STORED // classes)
        inference = {
            "steps": chosen.steps,
            "start": {"part": "bank", "draws": max(1, stored // shots)},
            "deformations": [{"part": "image_warp", "normalised": True, **warp}],
            "blocks": {"warp": {"prior": {"part": "normal"}, "update": {"part": "gauss_newton"}}},
        }
        parts = {"inputs": inputs, "inference": inference, "settings": asdict(chosen)}
        return {"part": "image_experts", **parts}

    def estimate(self) -> None:
        lighter = background(self.exemplars) > self.exemplars.mean((1, 2, 3))
        self.light_ground = lighter.float().mean() > 0.9
        self.forget_derived()

    def _maps(self, images: Tensor) -> Tensor:
        images = 1 - images if self.light_ground else images
        grey = _blurred(images.mean(1, keepdim=True), _SIDE, 0.5)
        down, across = torch.gradient(grey, dim=(2, 3))
        angles = torch.arange(_DIRECTIONS).to(images)[:, None, None] * (2 * math.pi / _DIRECTIONS)
        edges = (across * angles.cos() + down * angles.sin()).relu() ** 3
        edges = edges / (across * across + down * down + 1e-10)
        edges = (_blurred(edges, ImageWarp.GRID, 1.2) + 1e-12) ** 0.7
        colours, share = _blurred(images, ImageWarp.GRID, 1.0), self.settings.edges
        return torch.cat(
            [unit_norm(colours) * (1 - share) ** 0.5, unit_norm(edges) * share**0.5], 1
        )

    def _view(self, observed: Observation) -> Observation:
        if observed.mask is None:
            return Observation(self._maps(observed.values))
        average = self.exemplars.mean(0)
        share = _blurred(observed.mask[:, :1].float(), ImageWarp.GRID, 1.2)
        # The average example stands in for what is hidden, so that the view keeps its usual norm.
        maps = self._maps(observed.values.where(observed.mask, average))
        enough = share.amax((1, 2, 3), keepdim=True).clamp(max=0.8)
        return Observation(maps, (share >= enough).expand_as(maps))

    def parts(self) -> tuple[Exemplars, Gaussian]:
        maps = torch.cat([self._maps(images) for images in self.exemplars.split(256)])
        return Exemplars(maps), Gaussian(_VARIANCE)

    def deformations(self) -> Sequence[Deformation]:
        def plain() -> list[Deformation]:
            specs = self.inference["deformations"]
            return [build(spec | {"normalised": False}, Deformation) for spec in specs]

        return self.derived("deformations", plain)

    def compete(self, observed: Observation) -> Verdict:
        view = self._view(observed)
        engine, bank, matches, draws = self.match(view)
        best = matches.topk(min(self.settings.survivors, matches.shape[1]), largest=False).indices
        start, found = bank.state(best, draws), []
        for first in range(0, len(view), _AT_ONCE):
            rows = slice(first, first + _AT_ONCE)
            found.append(self._mixed(engine.solve(view[rows], start[rows]), view[rows]))
        solutions, energies, weights = zip(*found, strict=True)
        mixed = torch.cat(energies)

        matches, members = self.by_class(matches)
        lowest, places = matches.min(2)
        pruned = (2 * _VARIANCE * lowest + 1e-4).log().maximum(mixed.amax(1, keepdim=True))
        energy = pruned.scatter_reduce(1, self.owners[best], mixed, "amin", include_self=False)
        leaders = members[torch.arange(len(members), device=self.device), places]
        solution = concatenate(solutions, self.device)
        return Verdict(energy, solution, torch.cat(weights), bank.state(leaders, draws))

    def _mixed(self, solution: Solution, view: Observation) -> tuple[Solution, Tensor, Tensor]:
        """The solution without its large prediction, and the survivors' energies and weights."""
        state = solution.state
        assert solution.prediction is not None
        errors, labels = view.error(solution.prediction).flatten(2), self.owners[state.hypotheses]
        costs = _VARIANCE * state.latents["warp"].square().sum(2) + 1e-4
        mixed = mixture(errors, costs, labels, self.settings.overlap)
        return replace(solution, prediction=None), *mixed


def _blurred(images: Tensor, side: int, width: float) -> Tensor:
    """Resampled to side × side through a Gaussian, whose `width` is in 28ths of the image."""

    def weights(length: int) -> Tensor:
        here, there = ((torch.arange(n) + 0.5) * _SIDE / n for n in (length, side))
        spread = max(width, 0.5 * _SIDE / length)
        return (-0.5 * ((here[:, None] - there) / spread).square()).softmax(0).to(images)

    return weights(images.shape[2]).T @ images @ weights(images.shape[3])
