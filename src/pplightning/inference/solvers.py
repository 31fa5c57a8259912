"""Gradient steps on a latent block."""

import torch
from torch import Tensor

from pplightning.inference.parts import Solver
from pplightning.registry import register

Memory = dict[str, Tensor]


@register("euler")
class Euler(Solver):
    """z ← z − dt · ∂F/∂z. Under a Gaussian likelihood and no prior: z + dt · Jᵀ Σ⁻¹ (x − g(z))."""

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def step(
        self, value: Tensor, gradient: Tensor, memory: Memory, iteration: int
    ) -> tuple[Tensor, Memory]:
        return value.add(gradient, alpha=-self.rate), memory


@register("adam")
class Adam(Solver):
    """z ← z − rate · m / (√v + ε), with m and v running means of the gradient and its square."""

    def __init__(
        self,
        rate: float,
        betas: tuple[float, float] = (0.9, 0.99),
        bias_correction: bool = True,
        epsilon: float = 1e-8,
    ) -> None:
        self.rate, self.betas, self.epsilon = rate, betas, epsilon
        self.bias_correction = bias_correction

    def memory(self, value: Tensor) -> Memory:
        return {"mean": torch.zeros_like(value), "square": torch.zeros_like(value)}

    def step(
        self, value: Tensor, gradient: Tensor, memory: Memory, iteration: int
    ) -> tuple[Tensor, Memory]:
        first, second = self.betas
        mean = memory["mean"].lerp(gradient, 1 - first)
        square = memory["square"].lerp(gradient * gradient, 1 - second)
        rate, spread = self.rate, square.sqrt()
        if self.bias_correction:
            rate /= 1 - first**iteration
            spread /= (1 - second**iteration) ** 0.5
        moved = value.addcdiv(mean, spread.add_(self.epsilon), value=-rate)
        return moved, {"mean": mean, "square": square}
