"""The term that explains summary statistics of a sequence by those of all the examples."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Account, Observation, State
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.fitting import kept

_EXAMPLES = 2048  # at most, since the regression's time grows with their cube
_FLOOR = 0.1  # added to each statistic's variance within classes
_RIDGE = 0.03  # where the examples lie about 1 from their centre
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
        members = functional.one_hot(self.owners).to(found)
        averages = (members / members.sum(0)).T

        self.centre = found.mean(0)
        spread = (found - self.centre).square().mean(0).sqrt()
        self.scale = 1 / (spread + 1e-5)
        squashed = ((found - self.centre) * self.scale).tanh()
        within = (squashed - members @ (averages @ squashed)).square().sum(0)
        self.weights = 1 / (within / max(1, len(found) - classes) + _FLOOR)
        self.weights /= (squashed * self.weights).square().sum(1).mean().sqrt().clamp(min=1)
        self.stored = squashed * self.weights
        self.norms = self.stored.square().sum(1)

        gram = self._kernel(self.stored).cpu().double()  # not every device has float64
        gram += 1 / bend + _RIDGE * torch.eye(len(gram))
        targets = members.cpu().double() - 1 / classes
        shares = torch.linalg.solve(gram, targets)
        self.shares, self.base = shares.to(found), (shares.sum(0) / bend).to(found)

    def _kernel(self, weighted: Tensor) -> Tensor:
        """(sample, example), less its constant 1 / bend, which would cost precision."""
        apart = torch.addmm(self.norms, weighted, self.stored.T, alpha=-2)
        apart += torch.linalg.vector_norm(weighted, dim=1, keepdim=True).square()
        return torch.expm1(apart * (-self.bend / 2)) / self.bend

    def _likeness(self, values: Tensor) -> Tensor:
        found = self.describe(values) - self.centre
        return self._kernel(found.mul_(self.scale).tanh_().mul_(self.weights))

    def _energies(self, likeness: Tensor) -> Tensor:
        return -(likeness @ self.shares + self.base)

    def energies(self, observed: Observation) -> Tensor:
        """A line across a gap has the wrong statistics, so they count less the more is missing."""
        energies = self._energies(self._likeness(observed.values))
        if observed.mask is None:
            return energies
        return energies * observed.mask.float().mean((1, 2))[:, None] ** 4

    def account(self, state: State, observed: Observation) -> Account:
        """A piece's squared error is the energy that it costs a class, over what it costs the best.

        That is found by flattening each stretch of each channel in turn.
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
