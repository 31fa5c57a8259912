"""The term that explains summary statistics of a sequence by those of all the examples."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Account, Observation, State
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.grouping import class_means, kept

_EXAMPLES = 2048  # at most, since the regression's time grows with their cube
_FLOOR = 0.1  # added to each statistic's variance within classes
_RIDGE = 0.03  # for examples that are scaled to lie about 1 from their centre
_STRETCHES, _PIECES = 8, 64  # the most that an account cuts a channel, and a sample, into


class Statistics(ClassTerm):
    """All examples explain the input's statistics together, and a class's energy is −its share.

    `describe` maps sequences to statistics. Each is standardised, squashed by tanh, and weighted by
    its precision within classes. The shares are the weights of a kernel ridge regression, under the
    kernel exp(−`bend` · d² / 2), which is nearly linear for a small `bend`.
    """

    def __init__(
        self,
        describe: Callable[[Tensor], Tensor],
        exemplars: Tensor,
        owners: Tensor,
        bend: float,
    ) -> None:
        super().__init__()
        classes = int(owners.max()) + 1
        self.numbers = owners.new_tensor(kept(owners.cpu().numpy(), max(1, _EXAMPLES // classes)))
        self.describe, self.bend, self.owners = describe, bend, owners[self.numbers]
        found = describe(exemplars[self.numbers])

        self.centre = found.mean(0)
        found = found - self.centre
        self.scale = 1 / ((found * found).mean(0).sqrt() + 1e-5)
        squashed = found.mul_(self.scale).tanh_()
        within = (squashed - class_means(squashed, self.owners)[self.owners]).square_().sum(0)
        self.weights = 1 / (within / max(1, len(found) - classes) + _FLOOR)
        weighted = squashed.mul_(self.weights)
        norms = torch.linalg.vector_norm(weighted, dim=1)
        size = norms.square().mean().sqrt().clamp(min=1)
        self.weights /= size
        self.stored, self.norms = weighted.div_(size).T, (norms / size).square()

        gram = self._kernel(weighted).cpu().double() / bend  # not every device has float64
        gram += 1 / bend + _RIDGE * torch.eye(len(gram))
        targets = functional.one_hot(self.owners.cpu()).double() - 1 / classes
        costs = torch.linalg.solve(gram, targets) / -bend
        self.costs, self.base = costs.to(found), costs.sum(0).to(found)

    def _kernel(self, weighted: Tensor) -> Tensor:
        """exp(−bend · d² / 2) − 1: (sample, example). With the 1, float32 would lose the detail."""
        own = torch.linalg.vector_norm(weighted, dim=1, keepdim=True)
        norms = torch.addcmul(self.norms, own, own)
        return norms.addmm_(weighted, self.stored, beta=-self.bend / 2, alpha=self.bend).expm1_()

    def _likeness(self, values: Tensor) -> Tensor:
        found = self.describe(values) - self.centre
        return self._kernel(found.mul_(self.scale).tanh_().mul_(self.weights))

    def _energies(self, likeness: Tensor) -> Tensor:
        return torch.addmm(self.base, likeness, self.costs)

    def energies(self, observed: Observation) -> Tensor:
        """A line across a gap has the wrong statistics, so they count less the more is missing."""
        energies = self._energies(self._likeness(observed.values))
        if observed.mask is None:
            return energies
        return energies * observed.mask.float().mean((1, 2))[:, None] ** 4

    def account(self, state: State, observed: Observation) -> Account:
        """Where the evidence lies, found by flattening each stretch of each channel in turn.

        A stretch's squared error is the energy that it adds to a class, less the least that it adds
        to any class.
        """
        x, likeness = observed.values, self._likeness(observed.values)
        channels, steps = x.shape[1:]
        count = max(1, min(_STRETCHES, _PIECES // channels))
        edges = [steps * place // count for place in range(count + 1)]
        whole, error = self._energies(likeness), x.new_zeros(*state.hypotheses.shape, *x.shape[1:])
        for channel in range(channels):
            for first, end in pairwise(edges):
                flat = x.clone()
                flat[:, channel, first:end] = x[:, channel, first:end].mean(1, keepdim=True)
                cost = whole - self._energies(self._likeness(flat))
                cost = (cost - cost.amin(1, keepdim=True)).gather(1, state.hypotheses)
                error[:, :, channel, first:end] = (cost / (end - first)).sqrt()[..., None]
        own = self.owners == state.hypotheses[..., None]
        nearest = likeness[:, None].where(own, -torch.inf).argmax(2, keepdim=True)
        return Account(error=observed.masked(error), examples=self.numbers[nearest])
