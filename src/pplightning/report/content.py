"""What a run or a task has to show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pplightning.inference import Belief


@dataclass(frozen=True)
class Picture:
    """A figure as PNG frames. Several frames make an animation, with a label for each.

    Frames that come from a `rendered` function can be saved as vector files too.
    """

    name: str
    title: str
    caption: str
    frames: Sequence[bytes]
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Look:
    """How a model's inputs are drawn."""

    style: str  # image, handwriting or series
    draw: Callable[[Any], np.ndarray] = np.asarray  # from the model's layout to the figure's
    channels: Sequence[str] = ()
    ends: tuple[str, str] = ("start", "end")  # of the time axis


@dataclass(frozen=True)
class Example:
    """One decision, with the input as the model saw it and, if it has one, its explanation."""

    id: str
    label: str
    truth: str | None
    confidence: float
    look: Look
    observed: np.ndarray
    explanation: np.ndarray | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


@dataclass
class Findings:
    """Everything that a run or a task reports. The `notes` are sentences for the user."""

    metrics: dict[str, float] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        self.metrics |= other.metrics
        self.pictures += other.pictures
        self.examples += other.examples
        self.notes += other.notes
        self.tables += other.tables


def margins(belief: Belief, winner: int, rival: int) -> dict[str, float]:
    """By how many nats each term prefers the hypothesis at `winner` to the one at `rival`."""
    energies = {name: a.energy for name, a in belief.terms.items() if a.energy is not None}
    return {
        name: (energy[0, rival] - energy[0, winner]).item() for name, energy in energies.items()
    }


def format_metric(name: str, value: float) -> str:
    return f"{value:.2%}" if name.endswith(("accuracy", "success")) else f"{value:.4g}"
