"""Samples with their labels and names."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pplightning.inputs.base import Samples, take


@dataclass(frozen=True)
class Split:
    """Raw samples. `labels` are as the source gave them, and None if it gave none.

    `times` has, for each sequence, the time of each step as the column `clock` spells it.
    `background` is (channels, time) stretches of no class. `notes` say what was read.
    """

    x: Samples
    labels: np.ndarray | None
    ids: np.ndarray
    channels: list[str] | None = None  # their names, where a file gives them
    times: list[np.ndarray] | None = None
    clock: str | None = None
    background: list[np.ndarray] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def numbered(cls, x: Samples, labels: np.ndarray | None) -> "Split":
        return cls(x, labels, np.arange(len(x)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, indices: np.ndarray) -> "Split":
        labels = None if self.labels is None else self.labels[indices]
        times = None if self.times is None else [self.times[index] for index in indices]
        x, ids = take(self.x, indices), self.ids[indices]
        return replace(self, x=x, labels=labels, ids=ids, times=times)

    def targets(self, classes: np.ndarray) -> np.ndarray:
        """Each label's place in `classes`, or −1 if it is not there.

        If the classes are names and the labels are whole numbers, the numbers are taken as places.
        """
        if self.labels is None:
            return np.full(len(self), -1)
        places = {str(name): place for place, name in enumerate(classes.tolist())}
        distinct, inverse = np.unique(self.labels, return_inverse=True)
        # A spreadsheet may write the label 1 as 1.0.
        places = {name.removesuffix(".0"): place for name, place in places.items()} | places
        names = map(str, distinct.tolist())
        found = np.array([places.get(n, places.get(n.removesuffix(".0"), -1)) for n in names])
        if distinct.dtype.kind in "iu" and classes.dtype.kind == "U" and (found < 0).all():
            found = np.where((distinct >= 0) & (distinct < len(classes)), distinct, -1)
        return found[inverse].astype(np.int64)

    def unmatched(self, classes: np.ndarray) -> list[str]:
        """Notes about the samples that cannot be scored, because `classes` lacks their labels."""
        strange = self.targets(classes) < 0
        if self.labels is None or not strange.any():
            return []
        labels = self.labels[strange].astype(str)
        notes, named = [], labels[labels != ""]
        if len(named) and strange.all():
            notes.append(
                f"No label matches a class of the model, so nothing is scored: the data has "
                f"{str(named[0])!r}, for example, and the model has {str(classes[0])!r}."
            )
        elif len(named):
            notes.append(
                f"Left out of the score, since the model has no such class: {tally(named)}."
            )
        if blank := len(labels) - len(named):
            notes.append(f"Left out of the score for want of a label: {blank} of {len(self)}.")
        return notes


class Stretch(NamedTuple):
    """The steps of a recording from `start` up to, and not including, `end`."""

    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Recording:
    """One file, whole: `x` is (channels, time). The other fields are as in a `Split`."""

    name: str
    x: np.ndarray
    stretches: list[Stretch]
    channels: list[str] | None = None
    times: np.ndarray | None = None
    clock: str | None = None
    notes: list[str] = field(default_factory=list)


def places_by_label(labels: np.ndarray) -> dict[Any, np.ndarray]:
    """Each distinct label, in sorted order, with the places of the samples that have it."""
    distinct, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    places = np.split(numbers.argsort(kind="stable"), counts.cumsum())[:-1]
    return dict(zip(distinct.tolist(), places, strict=True))


def tally(labels: np.ndarray) -> str:
    """Each label with its count, as in `circle (4), swipe (3)`."""
    names, counts = np.unique(labels, return_counts=True)
    return ", ".join(f"{name} ({count})" for name, count in zip(names, counts, strict=True))
