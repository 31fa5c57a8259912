"""The updates of a latent block."""

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference.free_energy import FreeEnergy
from pplightning.inference.parts import ClosedForm, Solver
from pplightning.inference.priors import Normal
from pplightning.inference.state import Observation, State
from pplightning.registry import register

Memory = dict[str, Tensor]


@register("euler")
class Euler(Solver):
    """z ← z − dt · ∂F/∂z. Under a Gaussian likelihood and no prior: z + dt · Jᵀ Σ⁻¹ (x − g(z)).

    Which dt is stable depends on the model and the sample. Where a step overshoots so far that the
    gradient turns back at half its strength or more, half of it is taken back and dt is halved.
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def memory(self, value: Tensor) -> Memory:
        return {"dt": torch.full_like(value[..., :1], self.rate), "last": torch.zeros_like(value)}

    def step(
        self, value: Tensor, gradient: Tensor, memory: Memory, iteration: int
    ) -> tuple[Tensor, Memory]:
        last = memory["last"]
        overshot = ((gradient + 0.5 * last) * last).sum(-1, keepdim=True) < 0
        dt = torch.where(overshot, memory["dt"] / 2, memory["dt"])
        moved = value - dt * torch.where(overshot, -last, gradient)
        return moved, {"dt": dt, "last": torch.where(overshot, last, gradient)}


@register("momentum")
class Momentum(Solver):
    """v ← momentum · v + ∂F/∂z, then z ← z − rate · v: plain gradient steps, with no safeguard."""

    def __init__(self, rate: float, momentum: float = 0.0) -> None:
        self.rate, self.momentum = rate, momentum

    def memory(self, value: Tensor) -> Memory:
        # The first velocity is a view of a single zero, which takes no memory.
        return {"velocity": value.new_zeros(()).expand_as(value)} if self.momentum else {}

    def step(
        self, value: Tensor, gradient: Tensor, memory: Memory, iteration: int
    ) -> tuple[Tensor, Memory]:
        if not self.momentum:
            return value.add(gradient, alpha=-self.rate), {}
        velocity = gradient.add(memory["velocity"], alpha=self.momentum)
        return value.add(velocity, alpha=-self.rate), {"velocity": velocity}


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


@register("gauss_newton")
class GaussNewton(ClosedForm):
    """θ ← θ + (Jᵀ Σ⁻¹ J + I/s²)⁻¹ (Jᵀ Σ⁻¹ e − θ/s²): the mode of a linearised deformation."""

    def solve(
        self,
        block: str,
        objective: FreeEnergy,
        state: State,
        observed: Observation,
        prediction: Tensor,
    ) -> Tensor:
        deformation = next((d for d in objective.deformations if d.block == block), None)
        prior, value = objective.priors.get(block), state.latents[block]
        if deformation is None or not isinstance(prior, Normal):
            raise InputError(f"gauss_newton needs {block!r} to be a deformation's, and normal.")
        curvature, pull = deformation.normal_equations(
            prediction, state, observed, objective.likelihood.whiten
        )
        curvature.diagonal(dim1=2, dim2=3).add_(prior.scale**-2)
        pull = pull - value * prior.scale**-2
        return value + torch.linalg.solve_ex(curvature, pull[..., None]).result[..., 0]
