"""What only some models can do. A task asks for one of these, and any model that has it will do."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from torch import Tensor

from pplightning.inference import Observation, State
from pplightning.models.events import Event


@runtime_checkable
class Draws(Protocol):
    """Has a latent space to draw images from. Images are (n, channels, height, width)."""

    def encode(self, x: Any) -> Tensor: ...

    def decode(self, codes: Tensor) -> Tensor: ...

    def sample(self, count: int, seed: int | None = None) -> Tensor: ...


@runtime_checkable
class ChangesItsMind(Protocol):
    """Can start from its belief about one image, and then be shown another."""

    def first_belief(self, observed: Observation) -> State: ...

    def imagining(self) -> Self:
        """The model with a generator that can draw an image it is not shown, as a morph needs."""


@runtime_checkable
class Learns(Protocol):
    """Is made of examples, so that more can be added and some removed without training again.

    It holds them as `exemplars`, with each one's class number in `owners` and name in `names`.
    """

    def partial_fit(self, x: Any, y: Any, names: Sequence[str] | None = None) -> Self: ...

    def without(self, numbers: Sequence[int]) -> Self: ...


@runtime_checkable
class FillsGaps(Protocol):
    """Can estimate the missing values of a sequence."""

    def restore(self, x: Any, mask: Any = None) -> list[np.ndarray]:
        """The sequences, with their missing values filled in."""


class EventStream(Protocol):
    """Takes a signal piece by piece. Each call returns the events that have just been decided."""

    def push(self, steps: Any) -> list[Event]: ...

    def close(self) -> list[Event]: ...


@runtime_checkable
class Spots(Protocol):
    """Finds its classes in a continuous (channels, time) signal."""

    def spot(self, recording: Any) -> list[Event]: ...

    def stream(self) -> EventStream: ...

    def add_background(self, recordings: Any) -> None: ...


@runtime_checkable
class HasLayers(Protocol):
    """Is made of layers that predict one another. `x` holds one sample."""

    def layer_energies(self, x: Any, taught: int) -> dict[str, Tensor]:
        """Each layer's energy at each iteration.

        A network that has no error until it is given a target is given the class `taught`.
        """

    def layer_images(self, x: Any) -> dict[str, Tensor]:
        """The image that each layer's state stands for."""


@runtime_checkable
class DrawsClasses(Protocol):
    """Can draw a class without being shown any image."""

    def draw(self, targets: Any) -> Tensor:
        """The image that it expects of each class, or mixture of them: (n, class) → (n, *input)."""
