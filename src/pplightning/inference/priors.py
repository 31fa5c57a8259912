"""Priors over one latent block."""

from torch import Tensor

from pplightning.inference.parts import Prior
from pplightning.registry import register


@register("flat")
class Flat(Prior):
    """No prior, as in the thesis's update."""

    def energy(self, value: Tensor) -> None:
        return None


@register("normal")
class Normal(Prior):
    """−log p(z) = ‖z‖² / 2s²."""

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def energy(self, value: Tensor) -> Tensor:
        return value.flatten(2).square().sum(2) * (0.5 / self.scale**2)


@register("simplex")
class Simplex(Flat):
    """EGEM's constraint: clip to [0, 1], then divide by the sum."""

    def project(self, value: Tensor) -> Tensor:
        # The floor turns a code that is clipped away entirely into the uniform one.
        clipped = value.clamp(1e-12, 1)
        return clipped / clipped.sum(-1, keepdim=True)


@register("sparse")
class Sparse(Prior):
    """−log p(z) = weight · Σ z, for z ≥ 0. With Euler steps, this is ISTA."""

    def __init__(self, weight: float = 0.0) -> None:
        self.weight = weight

    def energy(self, value: Tensor) -> Tensor:
        return self.weight * value.flatten(2).sum(2)

    def project(self, value: Tensor) -> Tensor:
        return value.relu()
