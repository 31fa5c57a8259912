"""Independent generative LSTMs, one an expert, that run as one module."""

from typing import Any

import torch
from torch import Tensor, nn

from pplightning.networks.fusing import fusable
from pplightning.networks.lstm.autograd import Fused

_WIDEST = 512  # units in one block-diagonal LSTM, whose cost grows with their square


class StackedLSTM(nn.Module):
    """One single-layer LSTM an expert, with a linear read-out, fed its code at the first step only.

        (i, f, g, o)ₜ = W_hidden hₜ₋₁ + b + [t = 1] W_code z
        cₜ = σ(f) cₜ₋₁ + σ(i) tanh(g),   hₜ = σ(o) tanh(cₜ),   yₜ = W_out hₜ + b_out

    The only parameter is `weight`, (experts, units + 1 + code, 4 units + channels). Its rows take
    (h, 1, z) and its columns give (i, f, g, o, y). The corner from z to y is not used.

    Float32 on the CPU runs in a fused kernel, which has first derivatives only; anything else runs
    in `reference`, which on a GPU is one call to cuDNN. Freeze the module to infer codes, or the
    weights' gradient is computed too.
    """

    def __init__(self, experts: int, code: int, units: int, channels: int, steps: int) -> None:
        super().__init__()
        if min(experts, code, units, channels, steps) < 1:
            raise ValueError(
                f"Sizes must be positive, got {experts=}, {code=}, {units=}, {channels=}, {steps=}."
            )
        self.experts, self.code, self.units = experts, code, units
        self.channels, self.steps = channels, steps
        self.weight = nn.Parameter(self._initial_weight())

    def _initial_weight(self) -> Tensor:
        """Random weights under which the code, which is seen once, lasts the whole sequence.

        It enters through large weights and opens the input gates, which are otherwise nearly shut.
        The cells remember up to a quarter of the sequence (Tallec and Ollivier's chrono method).
        """
        units = self.units
        fresh = torch.empty(self.experts, units + 1 + self.code, 4 * units + self.channels)
        fresh.uniform_(-(units**-0.5), units**-0.5)
        memory = torch.empty(self.experts, units).uniform_(1, max(1, self.steps / 4))
        bias, from_code = fresh[:, units], fresh[:, units + 1 :]
        bias[:, :units], bias[:, units : 2 * units] = -memory.log(), memory.log()
        from_code *= 2
        from_code[..., :units] += 3
        from_code[..., 4 * units :] = 0
        return fresh

    def forward(self, code: Tensor, which: Tensor | None = None) -> Tensor:
        """(samples, hypotheses, code) → (samples, hypotheses, channels, steps).

        `which`, (samples, hypotheses), names each hypothesis's expert. Without it, the hypotheses
        are the experts in order.
        """
        self._check(code, which)
        if not fusable(self.weight, code):
            return self.reference(code, which)
        prediction: Tensor = Fused.apply(*self._inputs(code, which), None, None)
        return prediction

    def squared_error(
        self,
        code: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        which: Tensor | None = None,
    ) -> Tensor:
        """Σ weight · (prediction − target)² over channels and steps → (samples, hypotheses).

        `target` and `weight` are each (samples, channels, steps), shared by a sample's hypotheses,
        or (samples, hypotheses, channels, steps). Axes of size one are broadcast.
        """
        self._check(code, which)
        target = self._expand("target", target, code)
        weight = None if weight is None else self._expand("weight", weight, code)
        data = [target] if weight is None else [target, weight]
        if fusable(self.weight, code, *data) and not any(x.requires_grad for x in data):
            error: Tensor = Fused.apply(*self._inputs(code, which), target, weight)
            return error
        squares = (self.forward(code, which) - target).square()
        return (squares if weight is None else weight * squares).sum((2, 3))

    def reference(self, code: Tensor, which: Tensor | None = None) -> Tensor:
        """`forward` in plain torch, for any device and dtype."""
        if which is not None:  # every expert runs each hypothesis's code, and its own is kept
            codes = code.reshape(-1, 1, self.code).expand(-1, self.experts, -1)
            slots = torch.arange(len(codes), device=code.device)
            return self.reference(codes)[slots, which.flatten()].unflatten(0, which.shape)
        together = max(1, _WIDEST // self.units)
        groups = zip(self.weight.split(together), code.split(together, 1), strict=True)
        with torch.autocast(code.device.type, enabled=False):
            return torch.cat([_as_one_lstm(*group, self.units, self.steps) for group in groups], 1)

    def extra_repr(self) -> str:
        sizes = ("experts", "code", "units", "channels", "steps")
        return ", ".join(f"{name}={getattr(self, name)}" for name in sizes)

    def _inputs(self, code: Tensor, which: Tensor | None) -> tuple[Any, ...]:
        return self.weight, code, which, (self.channels, self.steps), torch.is_grad_enabled()

    def _check(self, code: Tensor, which: Tensor | None) -> None:
        if which is None:
            if code.shape[1:] != (self.experts, self.code):
                expected = f"(samples, {self.experts}, {self.code})"
                raise ValueError(f"code must be {expected}, got {tuple(code.shape)}.")
        elif which.ndim != 2 or code.shape != (*which.shape, self.code):
            raise ValueError(
                f"code and which must be (samples, hypotheses, {self.code}) and (samples, "
                f"hypotheses), got {tuple(code.shape)} and {tuple(which.shape)}."
            )
        elif which.dtype != torch.long or (
            which.is_cpu and ((which < 0) | (which >= self.experts)).any()  # on a GPU, this syncs
        ):
            raise ValueError(f"which must hold long integers from 0 to {self.experts - 1}.")

    def _expand(self, name: str, data: Tensor, code: Tensor) -> Tensor:
        """→ (samples, 1 or hypotheses, channels, steps)."""
        given = tuple(data.shape)
        full = (*code.shape[:2], self.channels, self.steps)
        data = data.unsqueeze(1) if data.ndim == 3 else data
        if data.ndim != 4 or any(n not in (1, m) for n, m in zip(data.shape, full, strict=True)):
            raise ValueError(f"{name} must be {(full[0], *full[2:])} or {full}, got {given}.")
        data = data if data.is_floating_point() else data.to(code.dtype)
        return data.expand(full[0], -1, *full[2:])


def _as_one_lstm(weight: Tensor, code: Tensor, units: int, steps: int) -> Tensor:
    """Experts as one LSTM with block-diagonal weights: → (samples, experts, channels, steps).

    The first step, which alone has an input, is taken by hand.
    """
    experts, width = len(weight), len(weight) * units
    gates, out = weight.split([4 * units, weight.shape[2] - 4 * units], 2)
    from_hidden, bias, from_code = gates[:, :units], gates[:, units], gates[:, units + 1 :]
    i, _, g, o = (torch.einsum("sec,ecg->seg", code, from_code) + bias).chunk(4, 2)
    cell = (i.sigmoid() * g.tanh()).reshape(1, -1, width)
    hidden = o.sigmoid().reshape(1, -1, width) * cell.tanh()
    if steps > 1:
        # Rows by (gate, expert, unit) and columns by (expert, unit), as nn.LSTM has them.
        blocks = from_hidden.unflatten(2, (4, units)).permute(2, 3, 1, 0).diag_embed()
        recurrent = blocks.permute(0, 3, 1, 4, 2).flatten()
        bias = bias.unflatten(1, (4, units)).transpose(0, 1).flatten()
        # cuDNN wants its weights in one buffer. The input and the second bias are zeros.
        parts = [torch.zeros_like(bias), recurrent, bias, torch.zeros_like(bias)]
        ih, hh, *biases = torch.cat(parts).split([len(part) for part in parts])
        later, _, _ = torch.lstm(
            code.new_zeros(steps - 1, len(code), 1),
            (hidden, cell),
            [ih.view(-1, 1), hh.view(-1, width), *biases],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),  # cuDNN has a backward pass in training mode only
            bidirectional=False,
            batch_first=False,
        )
        hidden = torch.cat([hidden, later])
    drawn = torch.einsum("tseu,euc->sect", hidden.unflatten(2, (experts, units)), out[:, :units])
    return drawn + out[:, units, :, None]
