"""Few-shot experts of sequences."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Deformation, Engine, Observation, State
from pplightning.inference.likelihoods import CorrelatedGaussian
from pplightning.inputs.sequences import SequenceInputs, resampler
from pplightning.methods.fewshot.experts import Exemplars, FewShotExperts, Verdict, mixture
from pplightning.methods.fewshot.local import LocalAccount, Motifs, Rhythm
from pplightning.registry import Spec, construct, register

_GAUSS_NEWTON = {"prior": {"part": "normal"}, "update": {"part": "gauss_newton"}}
_SIBLINGS = 8


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    warp: float = 1.0  # the time warp's prior spread, relative to the usual 9% of the length
    cosines: int = 3  # of the time warp
    channel_map: float = 0.0  # the spread of a linear map of the channels
    steps: int = 2
    bank: int = 2048  # stored predictions a class, at most
    survivors: int = 3  # classes that are refined
    refined: int = 3  # exemplars in each of them
    overlap: float = 0.8  # how far the errors of a class's exemplars count as correlated
    motifs: float = 0.9  # weights, beside the template's 1
    rhythm: float = 0.4
    covariance: float = 4.0  # the weight of the examples' own differences in the noise


def _coarse_steps(channels: int, steps: int) -> int:
    """The length of the template's view: its covariance grows with (channels × steps)²."""
    return min(steps, {1: 128, 2: 64}.get(channels, min(32, max(8, 512 // channels))))


@register("sequence_experts")
class SequenceExperts(FewShotExperts):
    """F = template + motifs + rhythm, weighted. The template mixes time-warped exemplars.

    The template's noise is correlated. Its covariance comes from what is left when examples of a
    class are aligned, and so do `noise`, its size, and `drift`, how far levels wander.
    """

    MOST, SHARPNESS = 512, 4.0
    CHOICES = ({"cosines": 3}, {"cosines": 2}, {"cosines": 4})
    chunk = 512
    inputs: SequenceInputs
    covariance: Tensor
    noise: Tensor
    drift: Tensor

    def __init__(
        self, inputs: Spec, classes: Sequence[Any], size: int, inference: Spec, settings: Spec
    ) -> None:
        super().__init__(inputs, classes, size, inference)
        self.settings = construct(Settings, settings)
        channels, steps = self.inputs.shape
        self.coarse = _coarse_steps(channels, steps)
        self.register_buffer("noise", torch.tensor(0.4))
        self.register_buffer("drift", torch.tensor(1.0))
        self.register_buffer("covariance", self._plain_covariance())

    @classmethod
    def specify(cls, inputs: Spec, classes: int, shots: int, settings: Spec) -> Spec:
        chosen = construct(Settings, settings)
        warp = {"part": "time_warp", "cosines": chosen.cosines, "spread": 0.09 * chosen.warp}
        deformations = {"warp": warp}
        if chosen.channel_map:
            deformations["channels"] = {"part": "channel_map", "spread": chosen.channel_map}
        draws = 1 + max(32, _coarse_steps(len(inputs["centre"]), inputs["steps"]))
        inference = {
            "steps": chosen.steps,
            "start": {"part": "bank", "draws": max(1, min(draws, chosen.bank // shots))},
            "deformations": list(deformations.values()),
            "blocks": dict.fromkeys(deformations, _GAUSS_NEWTON),
        }
        parts = {"inputs": inputs, "inference": inference, "settings": asdict(chosen)}
        return {"part": "sequence_experts", **parts}

    def _view(self, observed: Observation) -> Observation:
        down = torch.tensor(resampler(self.inputs.shape[1], self.coarse), device=self.device)
        if observed.mask is None:
            return Observation(observed.values @ down)
        share = observed.mask.float() @ down
        enough = share.amax((1, 2), keepdim=True).clamp(max=0.5)
        return Observation(observed.values @ down, share >= enough)

    def parts(self) -> tuple[Exemplars, CorrelatedGaussian]:
        examples = self._view(Observation(self.exemplars)).values
        return Exemplars(examples), CorrelatedGaussian(self.covariance)

    def deformations(self) -> Sequence[Deformation]:
        return self.engine.deformations

    @property
    def accounts(self) -> dict[str, LocalAccount]:
        """The other ways in which a class predicts the input."""

        def build() -> dict[str, LocalAccount]:
            groups = [self.exemplars[self.owners == c] for c in range(len(self.classes))]
            level, floor = 1 / (1 + 3 * self.drift.item()), 0.04 * self.noise.item() ** 2
            return {"motifs": Motifs(groups, level, floor), "rhythm": Rhythm(groups)}

        return self.derived("accounts", build)

    def compete(self, observed: Observation) -> Verdict:
        settings, view = self.settings, self._view(observed)
        motifs, rhythm = self.accounts.values()
        engine, bank, matches, draws = self.match(view)
        matches, members = self.by_class(matches)
        lowest, places = matches.min(2)
        cheap = settings.rhythm * rhythm.energy(rhythm.guess(observed), observed)
        rough = (2 * lowest).log1p() + cheap
        closest, alive = rough.topk(min(settings.survivors, len(members)), largest=False)

        ranked = matches.take_along_dim(alive[..., None], 1)
        ranked, order = ranked.topk(min(settings.refined, members.shape[1]), largest=False)
        order = order.where(ranked.isfinite(), order[..., :1])  # a small class repeats its best
        solution = engine.solve(
            view, bank.state(members[alive[..., None], order].flatten(1), draws)
        )
        assert solution.prediction is not None
        errors = engine.likelihood.whiten(view.error(solution.prediction), view)
        labels = self.owners[solution.state.hypotheses]
        # With the precision solved for, a free energy E/2 becomes log(1 + E).
        costs = 1 + sum(theta.square().sum(2) for theta in solution.state.latents.values())
        template, weights = mixture(errors, torch.as_tensor(costs), labels, settings.overlap)
        total = template[:, :: order.shape[2]] + cheap.gather(1, alive)
        total += settings.motifs * motifs.energy(State(alive, {}), observed)

        # A pruned class trails the worst survivor by as much as it did when it was pruned.
        energy = total.amax(1, keepdim=True) + rough - closest[:, -1:]
        leaders = members[torch.arange(len(members), device=self.device), places]
        return Verdict(
            energy.scatter(1, alive, total), solution, weights, bank.state(leaders, draws)
        )

    def _plain_covariance(self) -> Tensor:
        """White noise, plus an offset for each channel."""
        block = torch.eye(self.coarse) + 0.3 * self.drift
        return self.noise**2 * torch.block_diag(*[block] * self.inputs.shape[0])

    def estimate(self) -> None:
        if not len(differences := self._differences()):
            return  # one example a class: the defaults stand
        shape = differences.var(2).mean().clamp(min=1e-4)
        self.noise = 0.7 * shape.sqrt()
        self.drift = (differences.mean(2).square().mean() / shape / 0.3).square().clamp(max=100)
        self.covariance = plain = self._plain_covariance()
        flat = self._differences().flatten(1)
        size = (flat @ CorrelatedGaussian(plain).whitener).square().sum() / len(plain)
        if size > 1e-8:
            weight = self.settings.covariance
            self.covariance = (plain + weight * flat.T @ flat / size) / (1 + weight / 2)
        self.forget_derived()

    def _differences(self) -> Tensor:
        """What is left when each exemplar is explained by its nearest siblings: (pair, *view)."""
        generator, likelihood = self.parts()
        examples, pairs = generator.examples, []
        for label in range(len(self.classes)):
            own = (self.owners == label).nonzero()[:, 0]
            flat = examples[own].flatten(1)
            apart = torch.cdist(flat, flat).fill_diagonal_(torch.inf)
            near = own[apart.topk(min(_SIBLINGS, len(own) - 1), largest=False).indices]
            pairs.append(torch.stack([own[:, None].expand_as(near), near], 2).flatten(0, 1))
        chosen = torch.cat(pairs)
        chosen = chosen[np.random.default_rng(0).permutation(len(chosen))[:4096]]
        if not len(chosen):
            return examples[:0]
        aligning = self.inference | {"steps": 3}
        engine = Engine.from_spec(aligning, generator, likelihood)
        start = State(chosen[:, 1:], {})
        return engine.explain(Observation(examples[chosen[:, 0]]), start).error[:, 0]

    def restore(self, x: Any, mask: Any = None) -> list[np.ndarray]:
        """The sequences, with each gap filled from the explanation that won."""
        samples, _ = self.inputs.check(x, mask)
        beliefs = map(self.believe, self.observe(samples))
        predictions = (row for belief in beliefs for row in belief.best(belief.prediction))
        return [self.inputs.filled(*pair) for pair in zip(samples, predictions, strict=True)]
