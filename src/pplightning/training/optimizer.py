"""The optimiser and its schedule."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pplightning.errors import InputError
from pplightning.registry import Spec

_MOMENTUM = 0.8
_OPEN_WARMUP = 100  # steps
_WIDEST = 256  # input channels; wider layers cost more to orthogonalise than it gains


@dataclass(frozen=True)
class Optimizer:
    """AdamW. The rate rises over the first `warmup` of the steps, then falls to zero linearly.

    A fit with no set end has a short rise, and then keeps its rate.

    With a rate `muon`, the convolutions between the first and the widest take Muon's steps instead.
    Each of them must feed a batch norm.
    """

    rate: float = 0.001
    weight_decay: float = 0.0
    warmup: float = 0.2
    betas: tuple[float, float] = (0.9, 0.99)
    clip: float | None = None  # the gradient's largest norm
    muon: float = 0.0
    bias_factor: float = 1.0  # times the rate, for biases and batch norms

    def __post_init__(self) -> None:
        for name in ("rate", "weight_decay", "warmup", "muon", "bias_factor"):
            if not (isinstance(value := getattr(self, name), int | float) and value >= 0):
                raise InputError(f"The optimizer's {name} must be 0 or more, not {value!r}.")
        if len(self.betas) != 2 or not all(0 <= beta < 1 for beta in self.betas):
            raise InputError(f"The optimizer's betas are two shares below 1, not {self.betas!r}.")
        if self.clip is not None and not self.clip > 0:
            raise InputError(f"The optimizer's clip must be above 0 or null, not {self.clip!r}.")

    def factor(self, step: int, steps: int | None) -> float:
        """The share of the full rate at this step, in a fit of so many `steps` or with no end."""
        if steps is None:
            return min(1.0, (step + 1) / _OPEN_WARMUP) if self.warmup else 1.0
        rise = max(1.0, self.warmup * steps)
        return max(0.0, min((step + 1) / rise, (steps - step) / max(1.0, steps - rise)))

    def on(self, parameters: list[nn.Parameter], dtype: torch.dtype) -> torch.optim.Optimizer:
        """The torch optimiser for these parameters. Muon computes its steps in `dtype`."""

        def is_filter(p: Tensor) -> bool:
            return bool(self.muon) and p.ndim == 4 and 4 < p.shape[1] <= _WIDEST

        rest = [p for p in parameters if not is_filter(p)]
        groups: list[Spec] = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ]
        groups[1]["lr"] = self.rate * self.bias_factor
        first, second = self.betas
        if not self.muon:
            return AdamW(groups, self.rate, (first, second))
        groups.append({"params": list(filter(is_filter, parameters)), "lr": self.muon})
        return MuonAdamW(groups, self.rate, (first, second), dtype)


class AdamW(torch.optim.AdamW):
    """torch's fused AdamW, which leaves unscaling to Lightning so that clipping works."""

    def __init__(self, groups: list[Spec], rate: float, betas: tuple[float, float]) -> None:
        super().__init__(groups, rate, betas, fused=True)
        self._step_supports_amp_scaling = False


class MuonAdamW(AdamW):
    """Muon (Jordan et al. 2024) on the last group, and AdamW on the others.

    torch's own Muon takes matrices only. The filters are kept at a mean norm of 1, which a batch
    norm ignores and which makes the rate a relative one.
    """

    def __init__(
        self, groups: list[Spec], rate: float, betas: tuple[float, float], dtype: torch.dtype
    ) -> None:
        super().__init__(groups, rate, betas)
        self.dtype = dtype  # of the orthogonalisation

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        *others, group = groups = self.param_groups
        self.param_groups = others
        try:
            torch.optim.AdamW.step(self)
        finally:
            self.param_groups = groups
        with torch.no_grad():
            for filters in group["params"]:
                if not (state := self.state[filters]):  # AdamW expects a step when it loads
                    state.update(mean=torch.zeros_like(filters), step=torch.zeros(()))
                mean = state["mean"].lerp_(filters.grad, 1 - _MOMENTUM)
                ahead = filters.grad.lerp(mean, _MOMENTUM)
                step = orthogonalised(ahead.to(self.dtype).flatten(1)).view(filters.shape)
                filters.mul_(len(filters) ** 0.5 / filters.norm()).sub_(step, alpha=group["lr"])
        return loss


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """U S Vᵀ → about U Vᵀ, by Newton-Schulz steps that map each s to as + bs³ + cs⁵."""
    a, b, c = 3.4445, -4.775, 2.0315
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(steps):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
