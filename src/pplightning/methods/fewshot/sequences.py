"""Few-shot experts of sequences."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Deformation, Observation, Solution, State, Term
from pplightning.inference.deformations.sequences import ChannelMap, TimeWarp
from pplightning.inference.filters import constant
from pplightning.inference.likelihoods import CorrelatedGaussian
from pplightning.inputs.sequences import SequenceInputs, resampler
from pplightning.methods.fewshot.duration import Duration
from pplightning.methods.fewshot.framing import Framed, Framing
from pplightning.methods.fewshot.motifs import Motifs
from pplightning.methods.fewshot.quantiles import quantiles
from pplightning.methods.fewshot.spotting.experts import Spotting
from pplightning.methods.fewshot.statistics import Statistics
from pplightning.methods.fewshot.template import Template, aligner
from pplightning.registry import Spec, register

_SIBLINGS = 8
_STRICTEST, _LAXEST = -3.5, -2.4  # thresholds of the unknown score, with one example a class


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    warp: float = 1.0  # the time warp's prior spread, relative to the usual 9% of the length
    cosines: int = 3  # of the time warp
    channel_map: float = 0.0  # the spread of a linear map of the channels
    steps: int = 2
    bank: int = 2048  # stored predictions a class, at most
    survivors: int = 2  # classes that are refined
    refined: int = 3  # exemplars in each of them
    overlap: float = 0.8  # how far the errors of a class's exemplars count as correlated
    template: float = 2.5  # the usual precisions; these two are halved for a single channel
    motifs: float = 1.4
    patterns: float = 2.6
    quantiles: float = 1.5
    duration: float = 0.6
    covariance: float = 4.0  # the weight of the examples' own differences in the noise


def _coarse_steps(channels: int, steps: int) -> int:
    """The length of the template's view: its covariance grows with (channels × steps)²."""
    return min(steps, {1: 128, 2: 64}.get(channels, min(32, max(8, 512 // channels))))


@constant
def _resampling(length: int, steps: int) -> Tensor:
    return torch.tensor(resampler(length, steps))


@register("sequence_experts")
class SequenceExperts(Spotting):
    """A class explains a sequence whole (template), piece by piece (motifs), by its statistics
    (patterns and quantiles) and by its length (duration). All but the last see it framed.

    The template's noise is correlated. Its covariance comes from what is left when examples of a
    class are aligned, and so do `noise`, its size, and `drift`, how far levels wander.
    """

    SETTINGS, MOST, SPREAD = Settings, 512, 0.6
    CHOICES = ({"cosines": 3}, {"cosines": 2}, {"cosines": 4})
    inputs: SequenceInputs
    covariance: Tensor
    noise: Tensor
    drift: Tensor

    def __init__(self, **spec: Any) -> None:
        super().__init__(**spec)
        channels, steps = self.inputs.shape
        self.coarse = _coarse_steps(channels, steps)
        self.chunk = int(np.clip(2**17 // (channels * steps), 32, 512))
        self.register_buffer("noise", torch.tensor(0.4))
        self.register_buffer("drift", torch.tensor(1.0))
        self.register_buffer("covariance", self._plain_covariance())

    def usual_precisions(self) -> dict[str, float]:
        names = ["template", "motifs", "patterns", "quantiles", "duration"]
        halved = names[:2] if self.inputs.shape[0] == 1 else []
        return {name: getattr(self.settings, name) / (1 + (name in halved)) for name in names}

    def prepared(self, observed: Observation) -> Observation:
        if observed.mask is None:
            return observed
        return replace(observed, features=observed.features | {"bridged": observed.values})

    def from_format_1(self, exemplars: Tensor) -> Observation:
        """Each was divided by (its mean square + 0.01)^¼, and its length was not kept."""
        after = exemplars.square().mean((1, 2), keepdim=True)
        before = after * (after + (after.square() + 0.04).sqrt()) / 2
        lengths = {"length": exemplars.new_zeros(len(exemplars))}
        return Observation(exemplars * (before + 0.01) ** 0.25, None, lengths)

    def raw_examples(self) -> np.ndarray:
        """The stored examples in the user's units: (example, channel, step)."""
        return self.exemplars.cpu().numpy() * self.inputs.scale + self.inputs.centre

    def _framed(self) -> tuple[Framing, Tensor]:
        """The framing that the examples call for, and the examples under it."""
        framing = Framing(self.exemplars, self.owners)
        return framing, framing(self.examples).values

    def _deformations(self) -> list[Deformation]:
        settings = self.settings
        warp = TimeWarp(settings.cosines, 0.09 * settings.warp)
        return [warp, ChannelMap(settings.channel_map)] if settings.channel_map else [warp]

    def updates(self) -> Spec:
        blocks = {
            part.block: {"update": {"part": "template_step"}} for part in self._deformations()
        }
        return {"blocks": blocks, "shortlist": self.settings.survivors}

    def _view(self, observed: Observation) -> Observation:
        down = _resampling(observed.values, self.inputs.shape[1], self.coarse)
        if observed.mask is None:
            return Observation(observed.values @ down)
        share = observed.mask.float() @ down
        enough = share.amax((1, 2), keepdim=True).clamp(max=0.5)
        return Observation(observed.values @ down, share >= enough)

    def terms(self) -> dict[str, Term]:
        from pplightning.methods.fewshot.filter_contests import contests  # Numba is slow to import

        settings, (framing, exemplars) = self.settings, self._framed()
        groups = [exemplars[self.owners == c] for c in range(len(self.classes))]
        level, floor = 1 / (1 + 3 * self.drift.item()), 0.04 * self.noise.item() ** 2
        template = Template(
            exemplars,
            self.owners,
            self._view,
            CorrelatedGaussian(self.covariance),
            self._deformations(),
            draws=max(1, min(1 + max(32, self.coarse), settings.bank // self.shots)),
            refined=settings.refined,
            overlap=settings.overlap,
            floor=1,
        )
        # More examples bear more filters, and a less linear use of them.
        patterns = partial(contests, repeats=min(3, 1 + self.shots // 8))
        bend = 0.3 * self.shots / (self.shots + 12)
        terms = {
            "template": template,
            "motifs": Motifs(groups, level, floor),
            "patterns": Statistics(patterns, exemplars, self.owners, bend),
            "quantiles": Statistics(quantiles, exemplars, self.owners, 0.5),
        }
        framed = {name: Framed(term, framing) for name, term in terms.items()}
        return {**framed, "duration": Duration(self.examples.features["length"], self.owners)}

    def strangeness(self, solution: Solution, observed: Observation) -> Tensor:
        """High for a novel input whose best explanation is poor, and hardly ahead of the next."""
        from pplightning.methods.fewshot.novelty import Novelty

        template: Any = self.engine.terms["template"]
        best = solution.state.keep(solution.free_energy.argmin(1, keepdim=True))
        framed = template.framing(observed)
        view = self._view(framed)
        errors = (view.error(template.term.mixed(best, framed)), view.masked(view.values[:, None]))
        ours, constant = (error[:, 0].var(2).mean(1) + 1e-4 for error in errors)
        lowest = solution.free_energy.topk(min(2, len(self.classes)), largest=False).values
        lead = (lowest[:, -1] - lowest[:, 0]) / sum(self.inference.precisions.values())
        score = 0.6 * (ours / constant + 0.03).log() - 0.8 * lead.clamp(max=1)
        values = observed.values
        if observed.mask is not None:  # fill a gap and allow for it, or it would be the novelty
            values = values.where(observed.mask, template.account(best, observed).prediction[:, 0])
            score = score - 3 * (~observed.mask).float().mean((1, 2))
        return score + self.derived("novelty", lambda: Novelty(self.examples))(values)

    def threshold_for(self, scores: Tensor) -> float:
        """A few examples may agree by chance, so leave room: a factor and an amount of error."""
        usual = scores.quantile(0.95) + (scores.std(correction=0) + 0.6) / len(scores)
        return math.log(usual.exp().item() + 0.04 / len(scores))

    def threshold_below(self, strangers: Tensor) -> float:
        return min(max(super().threshold_below(strangers) - 0.2, _STRICTEST), _LAXEST)

    def _plain_covariance(self) -> Tensor:
        """White noise, plus an offset for each channel."""
        block = torch.eye(self.coarse, device=self.drift.device) + 0.3 * self.drift
        return self.noise**2 * torch.block_diag(*[block] * self.inputs.shape[0])

    def estimate(self) -> None:
        self.noise, self.drift = self.noise.new_tensor(0.4), self.drift.new_tensor(1.0)
        self.covariance = self._plain_covariance()
        if not len(differences := self._differences()):
            return  # one example a class: the defaults stand
        shape = differences.var(2).mean().clamp(min=1e-4)
        self.noise = 0.7 * shape.sqrt()
        self.drift = (differences.mean(2).square().mean() / shape / 0.3).square().clamp(max=100)
        self.covariance = plain = self._plain_covariance()
        flat = differences.flatten(1)
        size = (flat @ CorrelatedGaussian(plain).whitener).square().sum() / len(plain)
        if size > 1e-8:
            weight = self.settings.covariance
            self.covariance = (plain + weight * flat.T @ flat / size) / (1 + weight / 2)

    def _differences(self) -> Tensor:
        """What is left when each exemplar is explained by its nearest siblings: (pair, *view)."""
        examples, pairs = self._view(Observation(self._framed()[1])).values, []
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
        engine = aligner(examples, CorrelatedGaussian(self.covariance), self._deformations(), 3)
        start = State(chosen[:, 1:], {})
        return engine.explain(Observation(examples[chosen[:, 0]]), start).error[:, 0]

    def restore(self, x: Any, mask: Any = None) -> list[np.ndarray]:
        """The sequences, with each gap filled from the explanation that won."""
        samples, _ = self.inputs.check(x, mask)
        beliefs = map(self.believe, self.observe(samples))
        predictions = (row for belief in beliefs for row in belief.best(belief.prediction))
        return [self.inputs.filled(*pair) for pair in zip(samples, predictions, strict=True)]
