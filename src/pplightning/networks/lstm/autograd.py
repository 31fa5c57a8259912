"""The stacked LSTM's CPU kernel as a differentiable torch operation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pplightning.networks.threads import available_threads


class Fused(torch.autograd.Function):
    """The kernel's predictions or, given a target, its squared error.

    The error is one number a slot, so its gradients come from the same pass and `backward` only
    scales them. The predictions' gradients take a second pass.
    """

    @staticmethod
    def forward(
        ctx: Any,
        weights: Tensor,
        code: Tensor,
        which: Tensor | None,
        shape: tuple[int, int],
        grad_enabled: bool,
        target: Tensor | None,
        precision: Tensor | None,
    ) -> Tensor:
        ctx.shape, ctx.predicts, ctx.weight_shape = shape, target is None, weights.shape
        if target is None:
            ctx.save_for_backward(which, weights, code)
            return _run_kernel(weights, code, which, shape, ["prediction"])[0]
        wanted = ["error", *(_gradient_names(ctx) if grad_enabled else [])]
        error, *gradients = _run_kernel(weights, code, which, shape, wanted, target, precision)
        ctx.save_for_backward(which, *gradients)
        return error

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        which, *saved = ctx.saved_tensors
        if ctx.predicts:
            weights, code = saved
            wanted = _gradient_names(ctx)
            gradients = _run_kernel(weights, code, which, ctx.shape, wanted, upstream, linear=True)
        else:
            scale = upstream.unsqueeze(-1)
            gradients = [scale * gradient for gradient in saved]
        to_weights = None
        if ctx.needs_input_grad[0]:
            by_slot = gradients[1].unflatten(2, ctx.weight_shape[1:])
            if which is None:
                to_weights = by_slot.sum(0)
            else:
                to_weights = by_slot.new_zeros(ctx.weight_shape)
                to_weights.index_add_(0, which.flatten(), by_slot.flatten(0, 1))
        return to_weights, gradients[0], None, None, None, None, None


def _gradient_names(ctx: Any) -> list[str]:
    if ctx.needs_input_grad[0]:
        return ["code_gradient", "weight_gradient"]
    return ["code_gradient"] if ctx.needs_input_grad[1] else []


def _run_kernel(
    weights: Tensor,
    code: Tensor,
    which: Tensor | None,
    shape: tuple[int, int],
    wanted: list[str],
    target: Tensor | None = None,
    precision: Tensor | None = None,
    linear: bool = False,
) -> list[Tensor]:
    """The `wanted` outputs of a kernel job, each with leading axes (samples, hypotheses)."""
    from pplightning.networks.lstm import kernel, schedule

    def flat(x: Tensor | None, *trailing: int) -> Any:
        if x is None:
            return np.empty((0, *trailing), np.float32)
        return np.ascontiguousarray(x.numpy(force=True)).reshape(-1, *trailing)

    samples, hypotheses, size = code.shape
    slots, (_, rows, columns) = samples * hypotheses, weights.shape
    shapes: dict[str, tuple[int, ...]] = {
        "prediction": (slots, *shape),
        "error": (slots,),
        "code_gradient": (slots, size),
        "weight_gradient": (slots, rows, columns),
    }
    outputs: dict[str, Any] = {
        name: np.empty(full if name in wanted else (0,) * len(full), np.float32)
        for name, full in shapes.items()
    }
    if which is None:
        expert, order = schedule.every_expert(samples, hypotheses)
    else:
        expert = flat(which)
        order = expert.argsort(kind="stable")
    job = kernel.Job(
        weights=flat(weights, rows, columns),
        code=flat(code, size),
        expert=expert,
        target=flat(target, *shape),
        precision=flat(precision, *shape),
        linear=linear,
        **outputs,
    )
    schedule.run(job, order, shape[1], available_threads())
    trailing = {"prediction": shape, "error": ()}
    return [
        torch.from_numpy(outputs[name].reshape(samples, hypotheses, *trailing.get(name, (-1,))))
        for name in wanted
    ]
