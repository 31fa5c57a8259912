"""A sequence's level and size, which count only as far as the examples show that they do."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from pplightning.inference import Account, Observation, State, Term
from pplightning.methods.fewshot.grouping import class_means

_TINY = 1e-6  # the least size of a sequence, where the examples' is about 1
_LEVELS = 0.5  # the largest spread that the levels of framed sequences may have
_SIZES = 0.5  # the largest power of its own size that a framed sequence may keep


def level_and_size(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean (sample, channel, 1), and the spread about them (sample, 1, 1)."""
    level = values.mean(2, keepdim=True)
    norm = torch.linalg.vector_norm(values - level, dim=(1, 2), keepdim=True)
    return level, norm.div_(values.shape[1:].numel() ** 0.5).clamp_(min=_TINY)


def bridged(observed: Observation) -> Tensor:
    """The values with straight lines across their gaps. The engine zeroes gaps in `values`."""
    return observed.features.get("bridged", observed.values)


@dataclass(frozen=True)
class _Range:
    """Where a quantity lies among the examples, and how much of its deviation is `kept`."""

    centre: Tensor
    reach: Tensor  # the examples' largest deviation
    kept: Tensor  # from 0 to 1

    @classmethod
    def of(cls, values: Tensor, owners: Tensor) -> Self:
        """Keeps the share of the variance that lies between classes, under a prior at one half."""
        deviations = values - values.mean(0)
        means = class_means(deviations, owners)
        whole = deviations.square().sum(0) / max(1, len(values) - 1) + _TINY**2
        within = (deviations - means[owners]).square().sum(0) / whole
        kept = 1 - (within + 0.5) / (len(values) - len(means) + 1)
        return cls(values.mean(0), deviations.norm(dim=1).amax(), kept.clamp(min=0))

    def deviation(self, values: Tensor) -> Tensor:
        """What is kept of it. Beyond the examples' reach it stops growing, and then falls to 0.

        This is how a heavy-tailed prior acts: a value far from every class says nothing of any.
        """
        deviations = values - self.centre
        distance = torch.linalg.vector_norm(deviations, dim=1, keepdim=True).clamp_(min=_TINY)
        limit = torch.sub(distance, self.reach, alpha=2.5).neg_().relu_().minimum(self.reach)
        return deviations.mul_(self.kept).mul_(limit.div_(distance).clamp_(max=1))


class Framing:
    """Centres a sequence and scales it to size 1, then puts back what tells classes apart."""

    def __init__(self, exemplars: Tensor, owners: Tensor) -> None:
        level, size = level_and_size(exemplars)
        self.levels, self.sizes = _Range.of(level, owners), _Range.of(size.log(), owners)
        spread = self.levels.deviation(level).square().mean().sqrt()
        self.unit = self.sizes.centre.exp().maximum(spread / _LEVELS)

    def _map(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The gain and the offset that frame each sample."""
        level, size = level_and_size(values)
        kept = self.sizes.deviation(size.log()).mul_(_SIZES).exp_()
        gain, offset = kept / size, self.levels.deviation(level).div_(self.unit * kept)
        return gain, offset.addcmul_(level, gain, value=-1)

    def __call__(self, observed: Observation) -> Observation:
        def framed() -> Observation:
            gain, offset = self._map(bridged(observed))
            return Observation(torch.addcmul(offset, bridged(observed), gain), observed.mask)

        return observed.once(self, framed)

    def undone(self, prediction: Tensor, observed: Observation) -> Tensor:
        """Predictions (sample, hypothesis, channel, time), back in their input's own frame."""
        gain, offset = self._map(bridged(observed))
        return (prediction - offset[:, None]) / gain[:, None]


class Framed(Term):
    """A term that works on the framed input, and gives its account of the input as it came."""

    def __init__(self, term: Term, framing: Framing) -> None:
        super().__init__()
        self.term, self.framing, self.constant = term, framing, term.constant

    def initial(self, state: State, observed: Observation) -> dict[str, Tensor]:
        return self.term.initial(state, self.framing(observed))

    def energy(self, state: State, observed: Observation) -> Tensor:
        return self.term.energy(state, self.framing(observed))

    def estimate(self, state: State, observed: Observation) -> Tensor | None:
        return self.term.estimate(state, self.framing(observed))

    def stepped(self, block: str, state: State, observed: Observation) -> Any:
        return self.term.stepped(block, state, self.framing(observed))  # type: ignore[operator]

    def account(self, state: State, observed: Observation) -> Account:
        account = self.term.account(state, self.framing(observed))
        if account.prediction is None:
            return account
        prediction = self.framing.undone(account.prediction, observed)
        return replace(account, prediction=prediction, error=observed.error(prediction))
