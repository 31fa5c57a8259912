"""What a state says about the image, in a network that has no blocks to predict it with."""

from collections.abc import Sequence

from torch import Tensor, nn

from pplightning.inference import Block, Engine, Observation, Prior, State, Term
from pplightning.inference.solvers import Adam

_STEPS, _RATE = 60, 0.05


class _Pixels(Prior):
    """Pixels are from 0 to 1 and resemble their neighbours. Many images give the same state."""

    def energy(self, value: Tensor) -> Tensor:
        down, across = (value.diff(dim=axis).abs().sum((2, 3, 4)) for axis in (3, 4))
        return (down + across) / value[0].numel()

    def project(self, value: Tensor) -> Tensor:
        return value.clamp(0, 1)


class _SameState(Term):
    """‖f(x) − f(image)‖² / ‖f(x)‖²."""

    def __init__(self, blocks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*blocks)

    def energy(self, state: State, observed: Observation) -> Tensor:
        clamped = observed.once(self, lambda: self.blocks(observed.values).detach())
        error = clamped - self.blocks(state.latents["image"][:, 0])
        size = clamped.square().sum().clamp(min=1e-12)
        return error.flatten(1).square().sum(1, keepdim=True) / size


def inverted(blocks: Sequence[nn.Module], observed: Observation) -> Tensor:
    """Clamp the state after `blocks`, and infer one image from a blank: (1, *input)."""
    x = observed.values
    blank = x.flatten(2).quantile(0.5, 2)[..., None, None].expand_as(x)[:, None]
    moving = {"image": Block(_Pixels(), Adam(_RATE))}
    engine = Engine(blocks=moving, steps=_STEPS, terms={"state": _SameState(blocks)})
    return engine.solve(observed, State.of(image=blank)).state.latents["image"][:, 0]
