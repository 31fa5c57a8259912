"""A network's blocks, and the free energies that are made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from pplightning.errors import InputError, require_count
from pplightning.inference import Block, Engine, FreeEnergy, Observation, Start, State, Term
from pplightning.inference.priors import Flat
from pplightning.inference.solvers import Momentum
from pplightning.methods.pcn.blocks import Replay, blocks_of, shapes_through
from pplightning.methods.pcn.layers import Down, FreeError, Loss, Up, numbered, target_of
from pplightning.methods.pcn.outputs import OUTPUTS
from pplightning.registry import register

_DAMPING = 0.9  # scales filled-in values, which would otherwise drift after about ten steps


@dataclass(frozen=True)
class Relaxation:
    """Inference with the target clamped: gradient steps on the states, or on their `errors`."""

    steps: int
    rate: float
    momentum: float = 0.0
    errors: bool = False

    def __post_init__(self) -> None:
        require_count("model.steps", self.steps)
        if not self.rate > 0:
            raise InputError(f"model.state_rate must be above 0, not {self.rate}.")
        if not 0 <= self.momentum < 1:
            raise InputError(f"model.state_momentum is from 0 to under 1, not {self.momentum}.")


class Hierarchy:
    """Blocks that lead up from the input to the classes and, optionally, others that lead down.

    `down` lists its blocks from the classes to the input. `precisions` weigh the upward errors,
    one a block, and `down_precision` all the downward ones.
    """

    def __init__(
        self,
        up: nn.Sequential,
        down: nn.Sequential | None,
        output: str,
        precisions: Sequence[float] | None,
        down_precision: float = 1.0,
    ) -> None:
        self.up, self.down = blocks_of(up), [] if down is None else blocks_of(down)[::-1]
        self.depth, self.shapes = len(self.up), list[tuple[int, ...]]()
        if self.down and len(self.down) != self.depth:
            raise InputError(f"The network has {self.depth} blocks, and down has {len(self.down)}.")
        if output not in OUTPUTS:
            raise InputError(f"model.output is {' or '.join(OUTPUTS)}, not {output!r}.")
        self.output = OUTPUTS[output]
        precisions = [1.0] * self.depth if precisions is None else precisions
        if len(precisions) != self.depth or not min(precisions) > 0:
            raise InputError(f"model.precisions needs {self.depth} numbers above 0, one a block.")
        if not down_precision > 0:
            raise InputError(f"model.down_precision must be above 0, not {down_precision}.")
        named = {f"up_{number}": value for number, value in enumerate(precisions, 1)}
        named |= {f"down_{number + 1}": down_precision for number in range(len(self.down))}
        self.precisions = {name: value for name, value in named.items() if value != 1}
        self._engines: dict[float, tuple[Relaxation, Engine]] = {}  # the latest for each nudge

    def measure(self, x: Tensor, classes: int | None) -> None:
        """Find the `shapes` of the levels from a batch, and refuse blocks that do not chain."""
        shapes = shapes_through(self.up, x, "the network")
        if len(shapes[-1]) != 1 or shapes[-1][0] != (classes or shapes[-1][0]):
            raise InputError(
                f"Block {self.depth}, the last, gives samples of shape {shapes[-1]}. It must give "
                f"one number for each of the {f'{classes} ' if classes else ''}classes."
            )
        back = shapes_through(self.down[::-1], x.new_zeros(len(x), *shapes[-1]), "down")
        for number, (found, wanted) in enumerate(zip(back, shapes[::-1], strict=False)):
            if found != wanted:
                raise InputError(
                    f"Block {number} of down gives samples of shape {found}, "
                    f"but the level that it predicts has {wanted}."
                )
        self.shapes = shapes

    # What the terms compute with.

    def upward(self, number: int, observed: Observation) -> Replay:
        return observed.once(("up", number), lambda: Replay(self.up[number - 1]))

    def downward(self, number: int, observed: Observation) -> Replay:
        return observed.once(("down", number), lambda: Replay(self.down[number - 1]))

    def forget(self, observed: Observation) -> None:
        """Drop what was predicted with weights that have since changed."""
        for number in range(1, self.depth + 1):
            self.upward(number, observed).forget()
            if self.down:
                self.downward(number, observed).forget()

    def level(self, number: int, state: State, observed: Observation) -> Tensor:
        """The state s_l. In level 0, the input, missing values are predicted from above."""
        if (held := state.latents.get(f"state_{number}")) is not None:
            return held
        if number:
            return state.once("levels", lambda: self._chained(state, observed))[number]
        x = observed.once("input", lambda: observed.values[:, None])
        if observed.mask is None:
            return x
        # No gradient flows through the filled-in values, since inference would settle far more
        # slowly. They affect their own next prediction, so they are damped and kept in range.
        axes, filling = tuple(range(2, x.ndim)), self.predicted_below(1, state, observed).detach()
        filling = _DAMPING * filling.clamp(x.amin(axes, keepdim=True), x.amax(axes, keepdim=True))
        return x.where(observed.mask[:, None], filling)

    def _chained(self, state: State, observed: Observation) -> list[Tensor]:
        """The levels that are no latents: s_l = f_l(s_{l−1}) + ε_l, where a missing ε_l is zero."""
        levels, latents = [self.level(0, state, observed)], state.latents
        for number in range(1, self.depth + (f"error_{self.depth}" in latents)):
            if (x := latents.get(f"state_{number}")) is None:
                x, error = self.upward(number, observed)(levels[-1]), latents.get(f"error_{number}")
                x = x if error is None else x + error
            levels.append(x)
        return levels

    def predicted_below(self, number: int, state: State, observed: Observation) -> Tensor:
        """g_l(s_l): what level `number` predicts of the level below it."""

        def predicted() -> Tensor:
            if number < self.depth:
                above = self.level(number, state, observed)
            elif "target" in observed.features:
                above = target_of(observed)
            else:
                above = self.output.as_target(self.level(number, state, observed))
            return self.downward(number, observed)(above)

        return state.once(("down", number), predicted)

    # Where inference starts.

    def forward_pass(self, observed: Observation) -> State:
        """Every state at its prediction from below."""
        x, latents = self.level(0, numbered(observed, {}), observed), {}
        for number in range(1, self.depth + 1):
            x = latents[f"state_{number}"] = self.upward(number, observed).start(x)
        return numbered(observed, latents)

    def no_errors(self, observed: Observation) -> State:
        """The forward pass, in the hidden levels' errors."""
        return numbered(observed, self._zeros(observed, range(1, self.depth)))

    def first_belief(self, observed: Observation) -> State:
        """The forward pass, in the first level's state and the errors of all the others."""
        first = {"state_1": self.up[0](observed.values)[:, None]}
        return numbered(observed, first | self._zeros(observed, range(2, self.depth + 1)))

    def _zeros(self, observed: Observation, levels: range) -> dict[str, Tensor]:
        zero = observed.values.new_zeros(())
        return {f"error_{n}": zero.expand(len(observed), 1, *self.shapes[n]) for n in levels}

    def states_of(self, errors: State, observed: Observation) -> State:
        """The states that these errors lead to: s_l = f_l(s_{l−1}) + ε_l."""
        self.forget(observed)
        x, latents = self.level(0, errors, observed), {}
        for number in range(1, self.depth):
            prediction = self.upward(number, observed)(x).detach()
            x = latents[f"state_{number}"] = prediction + errors.latents[f"error_{number}"]
        return numbered(observed, latents)

    def image_of(self, number: int, value: Tensor) -> Tensor:
        """What a level predicts of the input, through the blocks below it: (sample, *input)."""
        for block in self.down[:number][::-1]:
            value = block(value)
        return value

    # The free energies.

    def downward_terms(self) -> dict[str, Term]:
        return {f"down_{number}": Down(self, number) for number in range(1, len(self.down) + 1)}

    def terms(self, errors: bool = False, nudge: float = 1.0) -> dict[str, Term]:
        """The terms for training, in which the target is clamped."""
        layer, last = FreeError if errors else Up, self.depth
        hidden = {f"up_{number}": layer(self, number) for number in range(1, last)}
        return {**self.downward_terms(), **hidden, f"up_{last}": Loss(self, nudge)}

    def reading_terms(self) -> dict[str, Term]:
        """The terms for classifying, in which the last level is free. See `first_belief`.

        Moving the errors finds the same equilibrium as moving the states, in far fewer steps. The
        first level's latent is still its state, so that inference can go on under another input.
        """
        upper = {f"up_{number}": FreeError(self, number) for number in range(2, self.depth + 1)}
        return {**self.downward_terms(), "up_1": Up(self, 1), **upper}

    def engine(self, how: Relaxation, nudge: float = 1.0) -> Engine:
        """Moves the hidden levels, between a clamped input and a clamped target."""
        if (kept := self._engines.get(nudge)) is None or kept[0] != how:
            kept = self._engines[nudge] = how, self._new_engine(how, nudge)
        return kept[1]

    def _new_engine(self, how: Relaxation, nudge: float) -> Engine:
        block = Block(Flat(), Momentum(how.rate, how.momentum))
        kind = "error" if how.errors else "state"
        return Engine(
            blocks={f"{kind}_{number}": block for number in range(1, self.depth)},
            steps=how.steps,
            terms=self.terms(how.errors, nudge),
            precisions=self.precisions,
        )

    def backprop(self) -> FreeEnergy:
        """The loss of the forward pass alone."""
        return self.part({f"up_{self.depth}": Loss(self)})

    def part(self, terms: dict[str, Term]) -> FreeEnergy:
        """Some of the terms, at their precisions."""
        return FreeEnergy(terms, {k: v for k, v in self.precisions.items() if k in terms})


@register("forward_pass")
class ForwardPass(Start):
    """A predictive coding network's states, each at its prediction from below."""

    def __call__(self, objective: FreeEnergy, observed: Observation) -> State:
        if not isinstance(hierarchy := getattr(objective.first, "hierarchy", None), Hierarchy):
            raise InputError("The start forward_pass needs a predictive coding network.")
        return hierarchy.first_belief(observed)
