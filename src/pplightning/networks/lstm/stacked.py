"""Independent generative LSTMs, one an expert, that run as one module."""

from typing import Any

import torch
from torch import Tensor, nn

from pplightning.networks.lstm.autograd import Fused, fusable


class StackedLSTM(nn.Module):
    """One single-layer LSTM an expert, with a linear read-out, fed its code at the first step only.

        (i, f, g, o)ₜ = W_hidden hₜ₋₁ + b + [t = 1] W_code z
        cₜ = σ(f) cₜ₋₁ + σ(i) tanh(g),   hₜ = σ(o) tanh(cₜ),   yₜ = W_out hₜ + b_out

    The only parameter is `weight`, (experts, units + 1 + code, 4 units + channels). Its rows take
    (h, 1, z) and its columns give (i, f, g, o, y). The corner from z to y is not used.

    Float32 on the CPU runs in a fused kernel, which has first derivatives only; anything else runs
    in `reference`. Freeze the module to infer codes, or the weights' gradient is computed too.
    """

    def __init__(self, experts: int, code: int, units: int, channels: int, steps: int) -> None:
        super().__init__()
        if min(experts, code, units, channels, steps) < 1:
            raise ValueError(
                f"Sizes must be positive, got {experts=}, {code=}, {units=}, {channels=}, {steps=}."
            )
        self.experts, self.code, self.units = experts, code, units
        self.channels, self.steps = channels, steps
        self.weight = nn.Parameter(torch.empty(experts, units + 1 + code, 4 * units + channels))
        self.reset()

    @torch.no_grad()
    def reset(self, mask: Tensor | None = None, generator: torch.Generator | None = None) -> None:
        """Draw new weights for the experts where `mask`, (experts,), is true; by default all.

        The code is seen once and must last the whole sequence. So it enters through large weights
        and opens the input gates, which are otherwise nearly shut, and the cells start with
        memories of up to a quarter of it (the chrono initialisation of Tallec and Ollivier).
        """
        units, device = self.units, generator.device if generator else "cpu"
        fresh = torch.empty(self.weight.shape, device=device)
        fresh.uniform_(-(units**-0.5), units**-0.5, generator=generator)
        memory = torch.empty(self.experts, units, device=device)
        memory.uniform_(1, max(1, self.steps / 4), generator=generator)
        bias, from_code = fresh[:, units], fresh[:, units + 1 :]
        bias[:, :units], bias[:, units : 2 * units] = -memory.log(), memory.log()
        from_code *= 2
        from_code[..., :units] += 3
        from_code[..., 4 * units :] = 0
        chosen = slice(None) if mask is None else mask.to(self.weight.device)
        self.weight[chosen] = fresh.to(self.weight)[chosen]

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
        units = self.units
        weight: Tensor
        if which is None:
            weight, grouped = self.weight, code.transpose(0, 1)
        else:
            weight, grouped = self.weight[which.flatten()], code.reshape(-1, 1, self.code)
        from_hidden, bias, from_code = weight.split([units, 1, self.code], dim=1)
        gates = torch.baddbmm(bias, grouped, from_code)[..., : 4 * units]
        cell = torch.zeros_like(gates[..., :units])
        outputs = []
        for _ in range(self.steps):
            i, f, g, o = gates.chunk(4, dim=-1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            signal = torch.baddbmm(bias, o.sigmoid() * cell.tanh(), from_hidden)
            gates, output = signal.split([4 * units, self.channels], dim=-1)
            outputs.append(output)
        prediction = torch.stack(outputs, dim=-1)
        if which is None:
            return prediction.transpose(0, 1)
        return prediction.reshape(*which.shape, self.channels, self.steps)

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
        elif which.dtype != torch.long or ((which < 0) | (which >= self.experts)).any():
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
