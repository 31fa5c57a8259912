"""Cutting a network into blocks, and calling a block many times in one training step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call

from pplightning.errors import InputError
from pplightning.networks.described import STEADY
from pplightning.training.batches import seeded


def blocks_of(network: nn.Sequential) -> list[nn.Module]:
    """Each module that has a matrix or filters, with the activations, norms and such after it."""
    groups: list[list[nn.Module]] = []
    waiting: list[nn.Module] = []
    for module in network:
        if any(nn.parameter.is_lazy(p) or p.ndim > 1 for p in module.parameters()):  # type: ignore[attr-defined]
            groups.append([] if groups else waiting)
        (groups[-1] if groups else waiting).append(module)
    if not groups:
        raise InputError("The network has no block with weights.")
    for module in network.modules():
        if getattr(module, "inplace", False):  # it could overwrite a state
            module.inplace = False  # type: ignore[assignment]
    return [group[0] if len(group) == 1 else nn.Sequential(*group) for group in groups]


def shapes_through(blocks: Sequence[nn.Module], x: Tensor, name: str) -> list[tuple[int, ...]]:
    """One sample's shape before the blocks and after each. Names a block that does not fit."""
    shapes = [tuple(x.shape[1:])]
    for number, block in enumerate(blocks, 1):
        layers = ", ".join(type(m).__name__ for m in block.modules() if not any(m.children()))
        which = f"Block {number} of {name} ({layers:.80})"
        try:
            output = block(x)
        except (RuntimeError, ValueError, IndexError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{which} cannot take samples of shape {shapes[-1]}: {cause}"
            ) from None
        if not isinstance(output, Tensor) or output.shape[:1] != x.shape[:1]:
            raise InputError(f"{which} must return one tensor, with a row for each sample.")
        x = output
        shapes.append(tuple(x.shape[1:]))
    return shapes


class Replay:
    """Calls a block repeatedly during one batch: (sample, 1, …) → (sample, 1, …).

    Every call draws the same dropout, and only the first moves a norm's running statistics. The
    first prediction is remembered with its graph, and is returned if the same tensor comes again.
    """

    output: Tensor  # the prediction that is remembered

    def __init__(self, block: nn.Module) -> None:
        self.block = block
        self.varies = any(m.training and type(m) not in STEADY for m in block.modules())
        if self.varies:
            self.seed = int(torch.randint(2**62, ()))
            self.buffers = {name: value.clone() for name, value in block.named_buffers()}
        self.first: Tensor | None = None  # the forward pass's output, which `forget` keeps
        self.forget()

    def forget(self) -> None:
        """Drop the remembered prediction. Call this when the weights have changed."""
        self.input: Tensor | None = None
        self.state: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if x is self.input:
            return self.output
        output = self._computed(x.flatten(0, 1)).to(x.dtype).unflatten(0, x.shape[:2])
        if self.first is None:
            self.first = output.detach()
        if self.input is None:
            self.input, self.output = x, output
        return output

    def start(self, x: Tensor) -> Tensor:
        """The state at the forward pass, which equals the prediction from `x`."""
        self.forget()
        self.state = self(x).detach().requires_grad_(torch.is_grad_enabled())
        return self.state

    def at_rest(self, x: Tensor, state: Tensor) -> bool:
        """True if neither has moved since `start`, so that the block's error is still zero."""
        return x is self.input and state is self.state

    def _computed(self, x: Tensor) -> Tensor:
        if not self.varies:
            return self.block(x)
        with seeded(self.seed, x.device):
            if self.first is None or not self.buffers:
                return self.block(x)
            return functional_call(self.block, {k: v.clone() for k, v in self.buffers.items()}, x)
