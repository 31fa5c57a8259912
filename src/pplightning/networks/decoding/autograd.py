"""The convolutional decoder's CPU kernel as a differentiable torch operation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pplightning.networks.convolutional import ConvDecoder
from pplightning.networks.decoding import kernel, layout, pairs
from pplightning.networks.kernels import Floats, aligned
from pplightning.networks.lanes import LANES
from pplightning.networks.threads import available_threads, run_on_threads


class FusedDecoder:
    """A copy of a decoder's weights as they are now, laid out for the kernel.

    Where the CPU has bfloat16, the gradient is computed in that, to within about half a percent.
    """

    def __init__(self, decoder: ConvDecoder) -> None:
        linear, *convolutions = (
            (layer.weight.numpy(force=True), layer.bias.numpy(force=True))
            for layer in (decoder.linear, *decoder.convolutions[::2])
        )
        self.plan = layout.plan(decoder.shape, linear, convolutions, pairs.native())
        self._spare_memory: list[Floats] = []

    def squared_error(self, code: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        """‖target − decoder(code)‖² where `mask` is true, differentiable once in the code.

        (sample, hypothesis, latent), (sample, *image), (sample, *image) → (sample, hypothesis).
        """
        error: Tensor = _SquaredError.apply(code, self, target, mask, torch.is_grad_enabled())
        return error

    def run(self, job: kernel.Job) -> None:
        tiles = range(0, len(job.code), kernel.TILE)
        waiting, threads = iter(tiles), min(available_threads(), len(tiles))

        def work() -> None:
            try:
                memory = self._spare_memory.pop()
            except IndexError:
                memory = aligned(self.plan.size)
            for first in waiting:
                kernel.run_tile(self.plan, job, first, memory, memory.reshape(-1, LANES))
            self._spare_memory.append(memory)

        if threads == 1:
            work()
        else:
            run_on_threads(work, threads)


class _SquaredError(torch.autograd.Function):
    """The gradient comes from the same pass as the error, so `backward` only scales it."""

    @staticmethod
    def forward(
        ctx: Any,
        code: Tensor,
        decoder: FusedDecoder,
        target: Tensor,
        mask: Tensor | None,
        grad_enabled: bool,
    ) -> Tensor:
        error = code.new_empty(code.shape[:2])
        gradient = code.new_empty(code.shape if grad_enabled and code.requires_grad else (0, 1, 1))
        job = kernel.Job(
            code=_matrix(code.flatten(0, 1)),
            target=_matrix(target),
            mask=_matrix(target[:0] if mask is None else mask.expand_as(target).float()),
            error=error.view(-1).numpy(),
            gradient=gradient.flatten(0, 1).numpy(),
        )
        decoder.run(job)
        ctx.save_for_backward(gradient)
        return error

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return upstream[..., None] * ctx.saved_tensors[0], None, None, None, None


def _matrix(values: Tensor) -> Floats:
    return np.ascontiguousarray(values.flatten(1).numpy(force=True))
