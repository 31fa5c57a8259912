"""Deciding on events while the signal arrives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.recordings import check_recording
from pplightning.inputs.sequences import bridged
from pplightning.methods.fewshot.spotting.kernels import binned
from pplightning.methods.fewshot.spotting.settings import SETTINGS
from pplightning.methods.fewshot.spotting.spotter import HOPS, Spotter
from pplightning.models.events import Event

_SHARED = 0.25  # of the shorter of two windows: with more in common they are the same movement


class Candidate(NamedTuple):
    start: int
    end: int
    merit: float
    costs: np.ndarray  # (class,)

    def clashes(self, start: int, end: int) -> bool:
        shared = min(self.end, end) - max(self.start, start)
        return shared > _SHARED * min(self.end - self.start, end - start)


class Stream:
    """Takes a signal piece by piece, and gives each event as soon as it is decided.

    All work is done at fixed steps, counted from the first. So the events do not depend on how the
    signal is cut into pushes. Only the last few gestures' worth of steps are kept.
    """

    def __init__(
        self, spotter: Spotter, labels: Sequence[Any], classify: Callable[[Any], np.ndarray]
    ) -> None:
        self._spotter, self._labels, self._classify = spotter, labels, classify
        self._tick = max(1, int(spotter.lengths[0]) // HOPS)
        self._periods = (spotter.lengths / HOPS / self._tick).round().clip(1).astype(int)
        self._beginnings = spotter.beginnings.lengths()
        self._memory = 2 * int(spotter.lengths[-1])
        self._held = np.empty((2 * self._memory, len(spotter.centre)))
        self._first = self._now = 0  # the numbers of the first step held, and of the next to come
        self._pending: list[Candidate] = []
        self._last = (0, 0)  # the window of the latest event
        self._closed = False

    def push(self, steps: Any) -> list[Event]:
        """Take the next (channels, time) steps, or one (channels,). NaN is a missing value."""
        if self._closed:
            raise InputError("This stream is closed. Open another with stream().")
        rows, events = check_recording(steps, self._held.shape[1]).T, []
        while len(rows):
            wanted = self._tick - self._now % self._tick
            self._hold(rows[:wanted])
            rows = rows[wanted:]
            if not self._now % self._tick:
                self._propose(self._spotter.lengths[self._now // self._tick % self._periods == 0])
                events += self._decide()
        return events

    def close(self) -> list[Event]:
        """End the signal, and return the events that were waiting for more of it."""
        if self._closed:
            return []
        self._closed = True
        self._propose(self._spotter.lengths)
        return self._decide()

    def _hold(self, rows: np.ndarray) -> None:
        count = self._now - self._first
        if count + len(rows) > len(self._held):
            self._held[: self._memory] = self._held[count - self._memory : count]
            self._first, count = self._now - self._memory, self._memory
        self._held[count : count + len(rows)] = self._spotter.standardised(rows)
        self._now += len(rows)

    def _latest(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The windows that end now, binned, and their lengths. Some may begin before the signal."""
        count = self._now - self._first
        lengths = lengths[0.8 * lengths <= count]
        return binned(self._held[:count], count - lengths, np.full(len(lengths), count)), lengths

    def _merits(self, costs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """A longer window explains more of the signal, so it beats a part of itself."""
        return (self._spotter.limit - costs.min(1)) * np.sqrt(lengths)

    def _propose(self, lengths: np.ndarray) -> None:
        spotter = self._spotter
        windows, lengths = self._latest(lengths)
        costs = spotter.examples.costs(windows, lengths)
        merits = self._merits(costs, lengths)
        for i in np.flatnonzero(merits > 0):
            start, rows = self._now - int(lengths[i]), slice(i, i + 1)
            found = Candidate(start, self._now, merits[i], spotter.by_class(costs[rows])[0])
            if found.clashes(*self._last) or np.isnan(self._steps(found)).mean() > 0.5:
                continue
            if (
                spotter.decoys
                and spotter.decoys.costs(windows[rows], lengths[rows]).min() < costs[i].min()
            ):
                continue
            self._pending.append(found)

    def _steps(self, candidate: Candidate) -> np.ndarray:
        return self._held[max(0, candidate.start - self._first) : candidate.end - self._first]

    def _decide(self) -> list[Event]:
        events = []
        while self._pending:
            winners: list[Candidate] = []
            for candidate in sorted(self._pending, key=lambda c: -c.merit):
                if not any(candidate.clashes(w.start, w.end) for w in winners):
                    winners.append(candidate)
            first = min(winners, key=lambda c: c.end)
            if not self._closed and self._may_be_beaten(first):
                break
            events.append(self._event(first))
            self._last = first.start, first.end
            later = (c for c in self._pending if c.end > first.end)
            self._pending = [c for c in later if not c.clashes(*self._last)]
        oldest = self._now + self._tick - self._memory
        self._pending = [c for c in self._pending if c.start >= oldest]
        return events

    def _may_be_beaten(self, candidate: Candidate) -> bool:
        """Whether it has only just ended, or seems to be part of a gesture still under way."""
        if self._now - candidate.start + self._tick > self._memory:
            return False
        if self._now - candidate.end < SETTINGS.wait * (candidate.end - candidate.start):
            return True
        rivals = [candidate.clashes(self._now - length, self._now) for length in self._beginnings]
        windows, lengths = self._latest(self._beginnings[rivals])
        merits = self._merits(self._spotter.beginnings.costs(windows, lengths), lengths)
        return bool((merits * SETTINGS.patience > candidate.merit).any())

    def _event(self, candidate: Candidate) -> Event:
        spotter, costs = self._spotter, candidate.costs + 0.01
        belief = (costs.min() / costs) ** SETTINGS.sharpness
        if belief.max() < SETTINGS.sure * belief.sum():
            steps = bridged(self._steps(candidate).T)
            rests = (spotter.rests * steps.shape[1]).astype(int)
            take = (
                np.pad(steps, ((0, 0), rests), "edge").T * np.nan_to_num(spotter.scale, posinf=0)
                + spotter.centre
            )
            belief = belief * (self._classify([take.T])[0] + 1e-6)
        sure = belief.max() / belief.sum() / (1 + (costs.min() / spotter.limit) ** 8)
        start = max(candidate.start, self._last[1])
        return Event(self._labels[belief.argmax()], start, candidate.end, float(sure))
