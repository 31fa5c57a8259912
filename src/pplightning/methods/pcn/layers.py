"""A layer as a term of the free energy.

Level 0 is the input, and level l the state s_l after block l. A level's latent is either its
state, "state_l", or its error ε_l = s_l − f_l(s_{l−1}), "error_l". The last level is clamped
if the observation has the feature "target", (sample, class).
"""

from abc import abstractmethod
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pplightning.inference import Account, Observation, State, Term
from pplightning.methods.pcn.blocks import Replay

if TYPE_CHECKING:
    from pplightning.methods.pcn.hierarchy import Hierarchy


class Layer(Term):
    """‖ε‖² / 2, for the error ε of the block with this `number`, counted from 1."""

    def __init__(self, hierarchy: "Hierarchy", number: int) -> None:
        super().__init__()
        self.hierarchy, self.number = hierarchy, number

    @abstractmethod
    def error(self, state: State, observed: Observation) -> Tensor:
        """(sample, hypothesis, …)."""

    def energy(self, state: State, observed: Observation) -> Tensor:
        error = self.error(state, observed)
        return (error * error).sum(tuple(range(2, error.ndim))) / 2

    def slope(self, state: State, observed: Observation) -> tuple[Tensor, Tensor] | None:
        error = self.error(state, observed)
        return error, error.detach()

    def account(self, state: State, observed: Observation) -> Account:
        return Account(error=self.error(state, observed))


class Up(Layer):
    """ε = s_l − f_l(s_{l−1}): a level is predicted from the one below."""

    def _parts(self, state: State, observed: Observation) -> tuple[Replay, Tensor, Tensor]:
        levels = (self.hierarchy.level(self.number - step, state, observed) for step in (1, 0))
        below, above = levels
        return self.hierarchy.upward(self.number, observed), below, above

    def error(self, state: State, observed: Observation) -> Tensor:
        block, below, above = self._parts(state, observed)
        return above - block(below)

    def slope(self, state: State, observed: Observation) -> tuple[Tensor, Tensor] | None:
        block, below, above = self._parts(state, observed)
        # An error travels one layer a step. A layer that it has not reached costs nothing.
        return None if block.at_rest(below, above) else super().slope(state, observed)


class Down(Layer):
    """ε = s_{l−1} − g_l(s_l): a level is predicted from the one above."""

    def error(self, state: State, observed: Observation) -> Tensor:
        prediction = self.hierarchy.predicted_below(self.number, state, observed)
        if self.number == 1:
            return observed.error(prediction)
        return self.hierarchy.level(self.number - 1, state, observed) - prediction

    def predict(self, state: State, observed: Observation) -> Tensor:
        return self.hierarchy.predicted_below(self.number, state, observed)

    def account(self, state: State, observed: Observation) -> Account:
        return Account(self.predict(state, observed), self.error(state, observed))


class FreeError(Layer):
    """The error is itself the latent."""

    def error(self, state: State, observed: Observation) -> Tensor:
        return state.latents[f"error_{self.number}"]


class Loss(Term):
    """nudge · loss(f_L(s_{L−1}), target): the last layer, when it is clamped."""

    def __init__(self, hierarchy: "Hierarchy", nudge: float = 1.0) -> None:
        super().__init__()
        self.hierarchy, self.nudge = hierarchy, nudge

    def _output(self, state: State, observed: Observation) -> Tensor:
        hierarchy, last = self.hierarchy, self.hierarchy.depth
        return hierarchy.upward(last, observed)(hierarchy.level(last - 1, state, observed))

    def _nudged(self, value: Tensor) -> Tensor:
        return value if self.nudge == 1 else self.nudge * value

    def energy(self, state: State, observed: Observation) -> Tensor:
        output = self._output(state, observed)
        return self._nudged(self.hierarchy.output.loss(output, target_of(observed)))

    def slope(self, state: State, observed: Observation) -> tuple[Tensor, Tensor]:
        output = self._output(state, observed)
        slope = self.hierarchy.output.slope(output.detach(), target_of(observed))
        return output, self._nudged(slope)


def target_of(observed: Observation) -> Tensor:
    """The clamped last level, which is always the same tensor: (sample, 1, class)."""
    return observed.once("target", lambda: observed.features["target"][:, None])


def numbered(observed: Observation, latents: dict[str, Tensor]) -> State:
    """A state with one hypothesis a sample."""
    return State(observed.values.new_zeros(len(observed), 1, dtype=torch.long), latents)
