"""How a class accounts for a photograph by a backbone's features."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference import Account, Observation, State
from pplightning.methods.fewshot.class_term import ClassTerm
from pplightning.methods.fewshot.grouping import best_members, class_means, members

_NAMED = 3  # an account names this many examples
_AT_ONCE = 32  # the patches of this many examples are compared at a time


class Share(ClassTerm):
    """1 − a class's share, when all examples together explain a feature by ridge regression.

    The feature is (sample, turn, width) or (sample, turn, cell, width). Examples count at every
    turn, and an input at the first alone. Each is whitened and made a unit vector. `ridge` is
    relative to the examples' variance. In an account, a cell's squared error is how far the class's
    share in that cell falls short of the largest.
    """

    def __init__(
        self,
        feature: str,
        examples: Observation,
        owners: Tensor,
        ridge: float,
        whiten: Callable[[Tensor], Tensor] = torch.clone,
    ) -> None:
        super().__init__()
        self.feature, self.whiten = feature, whiten
        stored = examples.features[feature]
        self.examples = self._described(stored.flatten(0, 1)).unflatten(0, stored.shape[:2])
        self.mean = self.examples.mean((0, 1))
        centred = self.examples.flatten(0, 1) - self.mean
        gram = centred @ centred.T
        gram.diagonal().add_(ridge * gram.diagonal().mean() + 1e-6)
        belongs = functional.one_hot(owners.repeat_interleave(stored.shape[1])).float()
        self.weights = centred.T @ torch.linalg.solve(gram, belongs)
        self.members = members(owners)

    def _described(self, values: Tensor) -> Tensor:
        return functional.normalize(self.whiten(values.float()).flatten(1), dim=1)

    def _input(self, observed: Observation) -> Tensor:
        return self._described(observed.features[self.feature][:, 0])

    def energies(self, observed: Observation) -> Tensor:
        return 1 - (self._input(observed) - self.mean) @ self.weights

    def _likeness(self, observed: Observation) -> Tensor:
        """The cosine to each example at its best turn: (sample, class, example), padded with −∞."""
        cosines = torch.einsum("sd,etd->set", self._input(observed), self.examples).amax(2)
        return functional.pad(cosines, (0, 1), value=-torch.inf)[:, self.members]

    def account(self, state: State, observed: Observation) -> Account:
        named = min(_NAMED, self.members.shape[1])
        best = best_members(-self._likeness(observed), self.members, named)
        slots, error = state.hypotheses[..., None], None
        if (stored := observed.features[self.feature]).ndim == 4:
            cells = (self._input(observed) - self.mean).view(stored[:, 0].shape)
            shares = torch.einsum("scw,cwk->skc", cells, self.weights.view(*cells.shape[1:], -1))
            error = (shares.amax(1, keepdim=True) - shares).sqrt().take_along_dim(slots, 1)
        return Account(error=error, examples=best.take_along_dim(slots, 1))


def whitening(layouts: Tensor, owners: Tensor) -> Callable[[Tensor], Tensor]:
    """Weighs the features of (example, turn, cell, width) by their precision within a class.

    Every cell is a sample of that variation, so that a few examples are enough to measure it. Some
    of the variation between classes is counted too, since one example a class has no other.
    """
    layouts = layouts.float()
    mean, means = layouts.mean((0, 1)), class_means(layouts.mean(1), owners)
    residuals = (layouts - mean.lerp(means, 0.7)[owners, None]).flatten(0, 2)
    covariance = residuals.T @ residuals / len(residuals)
    covariance.diagonal().add_(0.3 * covariance.diagonal().mean() + 1e-6)
    factor = torch.linalg.cholesky(torch.linalg.inv(covariance.cpu().double())).to(mean)
    return lambda values: (values - mean) @ factor


def patch_errors(patches: Tensor, examples: Tensor) -> Tensor:
    """1 − the cosine of each of (patch, width) to the nearest in (example, turn, patch, width)."""
    groups = examples.flatten(0, 1).split(_AT_ONCE)
    patches = patches.float()
    cosines = [(patches @ group.flatten(0, 1).float().T).amax(1) for group in groups]
    return (1 - torch.stack(cosines).amax(0)).clamp(min=0)
