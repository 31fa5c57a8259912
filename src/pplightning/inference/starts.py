"""Where inference begins."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import require_count
from pplightning.inference.filters import blurred
from pplightning.inference.free_energy import FreeEnergy
from pplightning.inference.parts import Start
from pplightning.inference.state import Observation, State
from pplightning.inference.terms import Surprise
from pplightning.registry import register

_AT_ONCE = 1_000_000  # predicted values, so that filling a bank takes little more than the bank


@register("guess")
class Guess(Start):
    """The generator's own guess: a VAE's encoder, or the uniform code for every expert."""

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        return objective.generator.guess(observed)


@register("numbered")
class Numbered(Start):
    """That many hypotheses, such as one a class. Their terms start the latents."""

    def __init__(self, hypotheses: int) -> None:
        require_count("The start's hypotheses", hypotheses)
        self.hypotheses = hypotheses

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        numbers = torch.arange(self.hypotheses, device=observed.values.device)
        return State(numbers.expand(len(observed), -1), {})


@dataclass(frozen=True)
class _Contents:
    state: State  # its first axis counts the draws, and not samples
    surprise: Tensor  # (draw × hypothesis,): −log p of the latents
    white: Tensor  # the predictions, whitened: (draw × hypothesis, values)
    offset: Tensor  # ‖white‖² / 2 + surprise


@register("bank")
class Bank(Start):
    """Each hypothesis's best of `draws` stored predictions, and then the best `keep` of those.

    Predictions do not depend on the input, so they are made once, at first use. Comparing an input
    with all of them is one matrix product.
    """

    def __init__(self, draws: int, keep: int | None = None) -> None:
        require_count("The bank's draws", draws)
        self.draws, self.keep = draws, keep
        self._contents: _Contents | None = None
        self._unwhitened: Tensor | None = None

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        energy, draws = self.match(objective, observed)
        hypotheses = torch.arange(energy.shape[1], device=energy.device).expand_as(draws)
        if self.keep is not None and self.keep < energy.shape[1]:
            hypotheses = energy.topk(self.keep, largest=False).indices
        return self.state(hypotheses, draws)

    def match(self, objective: FreeEnergy, observed: Observation) -> tuple[Tensor, Tensor]:
        """Each hypothesis's lowest free energy, less the likelihood's constant, and its draw."""
        bank = self._contents = self._contents or self._fill(objective, observed)
        whiten = objective.likelihood.whiten
        x = whiten(observed.values[:, None], observed)[:, 0]
        energy = torch.addmm(bank.offset, x, bank.white.T, alpha=-1)
        if observed.mask is not None:
            for i in (~observed.mask.flatten(1).all(1)).nonzero()[:, 0].tolist():
                # What is hidden changes the whitening, so only now are the plain predictions kept.
                if self._unwhitened is None:
                    parts = _predictions(objective, bank.state, observed)
                    self._unwhitened = torch.cat(list(parts), 1)
                white = whiten(self._unwhitened, observed[i : i + 1])[0]
                energy[i] = 0.5 * white.square().sum(1) + bank.surprise - white @ x[i]
        lowest, draws = energy.view(len(x), self.draws, -1).min(1)
        return lowest.add_((x * x).sum(1, keepdim=True), alpha=0.5).relu_(), draws

    def state(self, hypotheses: Tensor, draws: Tensor) -> State:
        """The chosen hypotheses (sample, kept), at the draws that `match` found for them."""
        assert self._contents is not None
        chosen = draws.gather(1, hypotheses)
        latents = self._contents.state.latents
        return State(hypotheses, {k: value[chosen, hypotheses] for k, value in latents.items()})

    def _fill(self, objective: FreeEnergy, observed: Observation) -> _Contents:
        random, like = torch.Generator().manual_seed(0), observed.values
        state = objective.generator.draws(self.draws, random)
        for part in objective.deformations:
            theta = part.draws(self.draws, like.shape[1:], random).to(like)
            state = state.with_latents(
                {part.block: theta[:, None].expand(-1, state.hypotheses.shape[1], -1)}
            )
        blank = Observation(like.new_zeros(1, *like.shape[1:]))
        priors = {k: t for k, t in objective.active.items() if isinstance(t, Surprise)}
        costs = (objective.weighted(k, t.energy(state, blank)) for k, t in priors.items())
        surprise = sum(costs, like.new_zeros(state.hypotheses.shape)).flatten()
        white, done = like.new_empty(len(surprise), like[0].numel()), 0
        for some in _predictions(objective, state, observed):
            white[done : done + some.shape[1]] = objective.likelihood.whiten(some, blank)[0]
            done += some.shape[1]
        offset = 0.5 * torch.linalg.vector_norm(white, dim=1).square() + surprise
        return _Contents(state, surprise, white, offset)


def _predictions(objective: FreeEnergy, draws: State, like: Observation) -> Iterator[Tensor]:
    """What a bank's draws predict, a few draws at a time: (1, draw × hypothesis, *input)."""
    count, hypotheses = draws.hypotheses.shape
    blank = Observation(torch.zeros_like(like.values[:1]))
    each = max(1, _AT_ONCE // (hypotheses * blank.values.numel()))
    for first in range(0, count, each):
        yield objective.predict(draws[first : first + each], blank).flatten(0, 1)[None]


@dataclass(frozen=True)
class _Poses:
    latents: dict[str, Tensor]  # each (entry, ...)
    patterns: Tensor  # (values, entry)
    penalty: Tensor  # (entry,)


@register("pose_bank")
class PoseBank(Start):
    """One start from each of a bank's `groups`: the prediction most correlated with the input.

    The bank holds `codes` of the generator's draws, each in `poses` draws of the first deformation.
    Only a middle band of frequencies is compared, which noise, uneven light and the inside of an
    occluder hardly reach. The encoder is no help here: it is the first thing that damage breaks.
    Under a `pen`, each code has one draw of it. Under a `polarity`, the predictions of every other
    group also compete inverted.
    """

    def __init__(self, codes: int, poses: int, groups: int, reluctance: float = 0.01) -> None:
        self.codes, self.poses, self.hypotheses = codes - codes % groups, poses, groups
        self.reluctance = reluctance
        self._bank: _Poses | None = None

    @staticmethod
    def _pattern(images: Tensor) -> Tensor:
        half = [-(-side // 2) for side in images.shape[-2:]]
        band = blurred(images, 0.9, half) - blurred(images, 2.5, half)
        return functional.normalize(band.flatten(-3), dim=-1)

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        bank = self._bank = self._bank or self._fill(objective, observed)
        scores = torch.addmm(bank.penalty, self._pattern(observed.values), bank.patterns, beta=-1)
        twice = 2 * bank.penalty.view(self.hypotheses, -1)
        grouped, signs = scores.unflatten(1, (self.hypotheses, -1)), {}
        top, best = grouped.max(2)
        if any(part.block == "polarity" for part in objective.deformations):
            # The inverted prediction has the opposite correlation, at the same penalty.
            bottom, opposite = (grouped + twice).min(2)
            inverted = -bottom > top
            inverted[:, ::2] = False  # so that damage cannot lure every start to the wrong side
            best, signs = opposite.where(inverted, best), {"polarity": inverted[..., None].to(top)}
        best += torch.arange(self.hypotheses, device=best.device) * twice.shape[1]
        return State.of(**{name: values[best] for name, values in bank.latents.items()}, **signs)

    def _fill(self, objective: FreeEnergy, observed: Observation) -> _Poses:
        random, like = torch.Generator().manual_seed(0), observed.values
        blank, pose = Observation(torch.zeros_like(like[:1])), objective.deformations[0]
        drawn = objective.generator.draws(self.codes, random)
        theta = torch.randn(self.codes, self.poses, pose.size(like.shape[1:]), generator=random)
        # The first pose is the code's own, and the others stray ever further from it.
        theta = (theta * (1.3 * torch.linspace(0, 1, self.poses).sqrt())[:, None]).to(like)
        pens = [part for part in objective.deformations if part.block == "pen"]
        for pen in pens:
            styles = pen.draws(self.codes, like.shape[1:], random).to(like)
            drawn = drawn.with_latents({pen.block: styles[:, None]})
        patterns = []
        for rows in torch.arange(self.codes, device=like.device).split(128):
            images = objective.generator.generate(drawn[rows], blank)
            for pen in pens:
                images = pen.deform(images, drawn[rows])
            images = images.expand(-1, self.poses, -1, -1, -1)
            patterns.append(
                self._pattern(pose.deform(images, State.of(**{pose.block: theta[rows]})))
            )
        latents = {k: v.expand(-1, self.poses, -1) for k, v in drawn.latents.items()}
        # A third of the groups keep to small poses: an occluder would lure all of them away.
        reluctance = self.reluctance * (1 + 9 * (torch.arange(self.codes) < self.codes // 3)).to(
            like
        )
        return _Poses(
            {k: v.flatten(0, 1) for k, v in (latents | {pose.block: theta}).items()},
            torch.cat(patterns).flatten(0, 1).T.contiguous(),
            (reluctance[:, None] * theta.square().sum(2)).flatten(),
        )
