"""How a batch moves the weights.

A rule runs inference and says where it ended. The weights then take a step down the free energy
there, in which each block's weights meet only that block's input and error.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import FreeEnergy, Observation, State
from pplightning.methods.pcn.hierarchy import Hierarchy, Relaxation
from pplightning.methods.pcn.layers import numbered
from pplightning.registry import register


@dataclass(frozen=True)
class Lesson:
    """One batch, with its target clamped. `learn` takes a step of the weights down an energy."""

    hierarchy: Hierarchy
    observed: Observation
    how: Relaxation
    learn: Callable[[Tensor], None]

    @cached_property
    def forward_pass(self) -> State:
        return self.hierarchy.forward_pass(self.observed)


@dataclass(frozen=True)
class Settled:
    """Where inference ended. The weights' gradient is that of `objective` there, over `nudge`."""

    objective: FreeEnergy
    state: State
    nudge: float = 1.0


class Rule(ABC):
    """Subclass it, register it, and name it as `rule`. It must begin at the forward pass."""

    errors = False  # true if inference moves the errors, and not the states
    both_ways = False  # whether it can train downward blocks too
    state_rate = 0.02  # the rate that inference starts at, unless the user gives one
    most_rise = 0.25  # inference has diverged if it raises the energy by this share

    def weight_steps(self, steps: int) -> int:
        """How often the weights move in one batch. The optimizer's rate is divided by this."""
        return 1

    @abstractmethod
    def infer(self, lesson: Lesson) -> list[Settled]:
        """Where inference ended. The gradients of several ends are averaged."""


@register("pc")
class PC(Rule):
    """Steps on the states, then one on the weights."""

    both_ways = True

    def infer(self, lesson: Lesson) -> list[Settled]:
        engine = lesson.hierarchy.engine(lesson.how)
        return [Settled(engine.objective, engine.settle(lesson.observed, lesson.forward_pass))]


@register("ipc")
class IncrementalPC(Rule):
    """The weights take a step after each step of the states (Salvatori et al. 2024)."""

    both_ways = True
    state_rate = 0.2  # at less, the errors would come mostly from the weights' own changes
    most_rise = 30.0  # those changes raise the energy too

    def weight_steps(self, steps: int) -> int:
        return steps

    def infer(self, lesson: Lesson) -> list[Settled]:
        engine = lesson.hierarchy.engine(replace(lesson.how, steps=1))
        state = engine.settle(lesson.observed, lesson.forward_pass)
        for _ in range(lesson.how.steps - 1):
            lesson.learn(engine.objective(state, lesson.observed).mean())
            lesson.hierarchy.forget(lesson.observed)
            state = engine.settle(lesson.observed, state)
        return [Settled(engine.objective, state)]


@register("nudging")
class Nudging(Rule):
    """The output u is pulled only to u + β (y − u), and the gradient is divided by β.

    u is the current output, so this multiplies the loss by β, which may be negative. The `centred`
    form averages β and −β, which cancels the leading difference from backprop.
    """

    def __init__(self, beta: float = 0.5, centred: bool = True) -> None:
        if not 0 < abs(beta) <= 1:
            raise InputError(f"The rule's beta is from −1 to 1, and not 0. It cannot be {beta}.")
        self.betas = (beta, -beta) if centred else (beta,)

    def infer(self, lesson: Lesson) -> list[Settled]:
        ends = []
        for beta in self.betas:
            engine = lesson.hierarchy.engine(lesson.how, nudge=beta)
            state = engine.settle(lesson.observed, lesson.forward_pass)
            ends.append(Settled(engine.objective, state, beta))
        return ends


@register("epc")
class ErrorPC(Rule):
    """Steps on the errors, from zero, then the same step on the weights (Goemaere et al. 2025)."""

    errors = True
    state_rate = 0.005  # an error's effect is amplified by every block above it

    def infer(self, lesson: Lesson) -> list[Settled]:
        hierarchy, observed = lesson.hierarchy, lesson.observed
        errors = hierarchy.engine(lesson.how).settle(observed, hierarchy.no_errors(observed))
        return [Settled(hierarchy.part(hierarchy.terms()), hierarchy.states_of(errors, observed))]


@register("backprop")
class Backprop(Rule):
    """The control: no inference, and the loss's gradient through all the blocks."""

    errors = True

    def infer(self, lesson: Lesson) -> list[Settled]:
        return [Settled(lesson.hierarchy.backprop(), numbered(lesson.observed, {}))]
