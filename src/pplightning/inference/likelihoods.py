"""Likelihoods: what a prediction error costs."""

import math

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.parts import Likelihood
from pplightning.inference.state import Observation, State
from pplightning.registry import register


@register("gaussian")
class Gaussian(Likelihood):
    """−log p = ‖x − prediction‖² / 2σ² + (n/2) log 2πσ², over the n observed values."""

    def __init__(self, variance: float = 1.0) -> None:
        if not variance > 0:
            raise InputError(f"The likelihood's variance must be above 0, not {variance}.")
        self.variance = variance

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        squared_error = observed.total((observed.values[:, None] - prediction).square())
        return self.of_squared_error(squared_error, observed)

    def of_squared_error(self, squared_error: Tensor, observed: Observation) -> Tensor:
        constant = observed.count() * (0.5 * math.log(2 * math.pi * self.variance))
        return squared_error * (0.5 / self.variance) + constant

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return torch.full_like(prediction, 1 / self.variance)

    def whiten(self, errors: Tensor, observed: Observation) -> Tensor:
        return observed.masked(errors).flatten(2) * self.variance**-0.5


class CorrelatedGaussian(Likelihood):
    """−log p = eᵀ Σ⁻¹ e / 2 up to a constant, with Σ over the flattened input.

    Unobserved values are marginalised out. The rest then count for the whole input, so that inputs
    with and without gaps have energies of the same size.
    """

    def __init__(self, covariance: Tensor) -> None:
        self.covariance = covariance.cpu().double()  # not every device has float64
        self.whitener = self._whitener(self.covariance).to(covariance)

    @staticmethod
    def _whitener(covariance: Tensor) -> Tensor:
        identity = torch.eye(covariance.shape[-1]).to(covariance)
        root = torch.linalg.cholesky(covariance)
        return torch.linalg.solve_triangular(root, identity, upper=False).mT.contiguous()

    def _marginals(self, mask: Tensor) -> list[tuple[int, Tensor, Tensor]]:
        """For each sample with gaps: its number, its observed places, and their whitener."""
        masks, found = mask.flatten(1).cpu(), []
        for sample in (~masks.all(1)).nonzero()[:, 0].tolist():
            seen = masks[sample].nonzero()[:, 0]
            whole = (masks.shape[1] / max(1, len(seen))) ** 0.5
            own = whole * self._whitener(self.covariance[seen][:, seen])
            found.append((sample, seen.to(mask.device), own.to(self.whitener)))
        return found

    def whiten(self, errors: Tensor, observed: Observation) -> Tensor:
        errors = errors.flatten(2)
        white = errors @ self.whitener
        if (mask := observed.mask) is not None:
            for sample, seen, own in observed.once(self, lambda: self._marginals(mask)):
                white[sample] = 0
                white[sample, :, : len(seen)] = errors[sample][:, seen] @ own
        return white

    def energy(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return 0.5 * self.whiten(observed.values[:, None] - prediction, observed).square().sum(2)

    def precision(self, prediction: Tensor, state: State, observed: Observation) -> Tensor:
        return self.whitener.square().sum(1).view(prediction.shape[2:]).expand_as(prediction)
