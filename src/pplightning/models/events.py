"""Gestures found in a recording, and how they are scored against its labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

_OVERLAP = 0.25  # of the union of an event and the true one


class Event(NamedTuple):
    """A gesture in the steps from `start` up to, and not including, `end`."""

    label: Any
    start: int
    end: int
    confidence: float


def matches(found: Sequence[Event], truth: Sequence[tuple[Any, int, int]]) -> dict[int, int]:
    """Pair the right events with the true (label, start, end) that they found, by their places.

    An event is right if it has the label, and overlaps by a quarter of their union. Each true one
    counts once. Both lists are in the order of time.
    """
    pairs: dict[int, int] = {}
    first = 0
    for place, event in enumerate(found):
        while first < len(truth) and truth[first][2] <= event.start:
            first += 1
        for number in range(first, len(truth)):
            label, start, end = truth[number]
            if start >= event.end:
                break
            shared = min(end, event.end) - max(start, event.start)
            union = max(end, event.end) - min(start, event.start)
            if str(label) == str(event.label) and shared >= _OVERLAP * union:
                pairs[place], first = number, number + 1
                break
    return pairs
