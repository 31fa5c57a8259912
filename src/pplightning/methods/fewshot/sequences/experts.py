"""The few-shot model of sequences: its settings, its terms, and the noise that they expect."""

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
from pplightning.methods.fewshot.grouping import groups, siblings
from pplightning.methods.fewshot.sequences.duration import Duration
from pplightning.methods.fewshot.sequences.framing import Framed, Framing
from pplightning.methods.fewshot.sequences.motifs import Motifs
from pplightning.methods.fewshot.sequences.quantiles import quantiles
from pplightning.methods.fewshot.sequences.statistics import Statistics
from pplightning.methods.fewshot.spotting.experts import Spotting
from pplightning.methods.fewshot.template import Template, aligner
from pplightning.registry import Spec, register

_SIBLINGS = 8  # to estimate the noise, an example is aligned with this many others of its class
_PAIRS = 4096  # the most alignments for that
_MOTIF_EXAMPLES = 32  # the most examples a class whose windows are kept
_STRICTEST, _LAXEST = -3.5, -2.4  # thresholds of the unknown score, with one example a class


@dataclass(frozen=True)
class Settings:
    """The same for every data set. A weight or spread of 0 removes its part."""

    warp: float = 1.0  # the time warp's prior spread, relative to the usual 9% of the length
    cosines: int = 3  # how many the time warp is a sum of
    channel_map: float = 0.0  # the spread of a linear map of the channels
    steps: int = 2
    bank: int = 2048  # the most warped examples that are stored for a class
    survivors: int = 2  # classes that are refined
    refined: int = 3  # examples in each of them
    overlap: float = 0.8  # how far the errors of a class's examples count as correlated
    # The terms' usual precisions. The first two are halved for a single channel.
    template: float = 2.5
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


def _view(observed: Observation, steps: int) -> Observation:
    """Shrunk to this many steps. One counts as observed if half of what it covers was."""
    down = _resampling(observed.values, observed.values.shape[2], steps)
    if observed.mask is None:
        return Observation(observed.values @ down)
    share = observed.mask.float() @ down
    enough = share.amax((1, 2), keepdim=True).clamp(max=0.5)
    return Observation(observed.values @ down, share >= enough)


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
        """Format 1 divided each example by (its mean square + 0.01)^¼, and kept no length."""
        after = exemplars.square().mean((1, 2), keepdim=True)
        before = after * (after + (after.square() + 0.04).sqrt()) / 2
        lengths = {"length": exemplars.new_zeros(len(exemplars))}
        return Observation(exemplars * (before + 0.01) ** 0.25, None, lengths)

    def raw_examples(self) -> np.ndarray:
        """The stored examples in the user's units: (example, channel, step)."""
        return self.exemplars.cpu().numpy() * self.inputs.scale + self.inputs.centre

    def _framed(self) -> tuple[Framing, Tensor]:
        """The framing that the examples call for, and the examples under it."""

        def framed() -> tuple[Framing, Tensor]:
            framing = Framing(self.exemplars, self.owners)
            return framing, framing(self.examples).values

        return self.of_examples("framed", framed)

    def _deformations(self) -> list[Deformation]:
        settings = self.settings
        warp = TimeWarp(settings.cosines, 0.09 * settings.warp)
        return [warp, ChannelMap(settings.channel_map)] if settings.channel_map else [warp]

    def updates(self) -> Spec:
        blocks = {
            part.block: {"update": {"part": "template_step"}} for part in self._deformations()
        }
        return {"blocks": blocks, "shortlist": self.settings.survivors}

    def terms(self) -> dict[str, Term]:
        level, floor = 1 / (1 + 3 * self.drift.item()), 0.04 * self.noise.item() ** 2
        framing = self._framed()[0]
        motifs = Motifs(self.of_examples("by class", self._by_class), level, floor)
        refined = {"template": Framed(self._template(), framing), "motifs": Framed(motifs, framing)}
        return refined | self.of_examples("summaries", self._summaries)

    def _template(self) -> Template:
        def made() -> Template:
            return Template(
                self._framed()[1],
                self.owners,
                partial(_view, steps=self.coarse),
                CorrelatedGaussian(self.covariance),
                self._deformations(),
                draws=max(1, min(1 + max(32, self.coarse), self.settings.bank // self.shots)),
                refined=self.settings.refined,
                overlap=self.settings.overlap,
                floor=1,
            )

        return self.derived("template", made)

    def _by_class(self) -> Tensor:
        """The framed examples as (class, example, channel, time). A small class repeats some."""
        some = [own[:: -(-len(own) // _MOTIF_EXAMPLES)] for own in groups(self.owners)]
        places = torch.arange(max(map(len, some)), device=self.device)
        return self._framed()[1][torch.stack([own[places % len(own)] for own in some])]

    def _summaries(self) -> dict[str, Term]:
        """The terms that have no latent, and score every class at once."""
        # Numba is slow to import.
        from pplightning.methods.fewshot.sequences.filter_contests import contests

        framing, exemplars = self._framed()
        # More examples bear more filters, and a less linear use of them.
        patterns = partial(contests, repeats=min(3, 1 + self.shots // 8))
        bend = 0.3 * self.shots / (self.shots + 12)
        return {
            "patterns": Framed(Statistics(patterns, exemplars, self.owners, bend), framing),
            "quantiles": Framed(Statistics(quantiles, exemplars, self.owners, 0.5), framing),
            "duration": Duration(self.examples.features["length"], self.owners),
        }

    def strangeness(self, solution: Solution, observed: Observation) -> Tensor:
        """High for a novel input whose best explanation is poor, and hardly ahead of the next."""
        from pplightning.methods.fewshot.sequences.novelty import Novelty

        template, framing = self._template(), self._framed()[0]
        best = solution.state.keep(solution.free_energy.argmin(1, keepdim=True))
        view = _view(framing(observed), self.coarse)
        errors = template.view_error(best, framing(observed)), view.masked(view.values[:, None])
        ours, constant = (error[:, 0].var(2).mean(1) + 1e-4 for error in errors)
        lowest = solution.free_energy.topk(min(2, len(self.classes)), largest=False).values
        lead = (lowest[:, -1] - lowest[:, 0]) / sum(self.inference.precisions.values())
        score = 0.6 * (ours / constant + 0.03).log() - 0.8 * lead.clamp(max=1)
        values = observed.values
        if observed.mask is not None:  # a gap is filled and allowed for, or it would seem novel
            drawn = Framed(template, framing).account(best, observed).prediction
            assert drawn is not None
            values = values.where(observed.mask, drawn[:, 0])
            score = score - 3 * (~observed.mask).float().mean((1, 2))
        return score + self.derived("novelty", lambda: Novelty(self.examples))(values)

    def threshold_for(self, scores: Tensor) -> float:
        """Above most known inputs' scores. A few may agree by chance, so they get more room."""
        usual = scores.quantile(0.95) + (scores.std(correction=0) + 0.6) / len(scores)
        return math.log(usual.exp().item() + 0.04 / len(scores))

    def threshold_below(self, strangers: Tensor) -> float:
        return min(max(super().threshold_below(strangers) - 0.2, _STRICTEST), _LAXEST)

    def _plain_covariance(self) -> Tensor:
        """White noise, plus an offset for each channel."""
        block = torch.eye(self.coarse, device=self.drift.device) + 0.3 * self.drift
        return self.noise**2 * torch.block_diag(*[block] * self.inputs.shape[0])

    def estimate(self) -> None:
        """Set the noise from the differences that remain between aligned examples of a class."""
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
        examples = _view(Observation(self._framed()[1]), self.coarse).values
        pairs = self.of_examples("siblings", lambda: siblings(examples, self.owners, _SIBLINGS))
        pairs = pairs[np.random.default_rng(0).permutation(len(pairs))[:_PAIRS]]
        if not len(pairs):
            return examples[:0]
        engine = aligner(examples, CorrelatedGaussian(self.covariance), self._deformations(), 3)
        targets = Observation(examples[pairs[:, 0]])
        aligned = engine.solve(targets, State(pairs[:, 1:], {})).state
        return targets.error(engine.objective.predict(aligned, targets))[:, 0]

    def restore(self, x: Any, mask: Any = None) -> list[np.ndarray]:
        """The sequences, with each gap filled from the explanation that won."""
        samples, _ = self.inputs.check(x, mask)
        beliefs = map(self.believe, self.observe(samples))
        predictions = (row for belief in beliefs for row in belief.best(belief.prediction))
        return [self.inputs.filled(*pair) for pair in zip(samples, predictions, strict=True)]
