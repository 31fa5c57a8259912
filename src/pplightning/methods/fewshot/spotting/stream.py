"""Deciding on events while the signal arrives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.recordings import check_recording
from pplightning.methods.fewshot.spotting.kernels import binned
from pplightning.methods.fewshot.spotting.settings import SETTINGS
from pplightning.methods.fewshot.spotting.spotter import HOPS, Spotter, beliefs
from pplightning.models.events import Event


class Candidate(NamedTuple):
    """A window that is cheap enough to be a gesture, and awaits the decision."""

    start: int
    end: int
    merit: float
    costs: np.ndarray  # (class,)

    def clashes(self, start: int, end: int) -> bool:
        """Whether it overlaps that window so far that both must be the same movement."""
        shared = min(self.end, end) - max(self.start, start)
        return shared > SETTINGS.shared * min(self.end - self.start, end - start)


class Stream:
    """Takes a signal piece by piece, and gives each event as soon as it is decided.

    All work is done at fixed steps, counted from the first. So the events do not depend on how the
    signal is cut into pushes. Only the last few gestures' worth of steps are kept.
    """

    def __init__(
        self, spotter: Spotter, labels: Sequence[Any], classify: Callable[[Any], np.ndarray]
    ) -> None:
        self._spotter, self._labels, self._classify = spotter, labels, classify
        # Work is done once a tick. A longer window is tried only once in its period of ticks.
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

    def _merits(self, costs: np.ndarray, windows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """How far under the limit a window is, times its movement, so a whole beats its parts."""
        below = np.maximum(self._spotter.limit - costs.min(1), 0)
        return below * np.sqrt(lengths) * _motion(windows).mean(1)

    def _propose(self, lengths: np.ndarray) -> None:
        """Try the windows of these lengths that end now, and keep the good ones as candidates."""
        spotter = self._spotter
        windows, lengths = self._latest(lengths)
        parts = spotter.metric.parts(windows)
        costs = spotter.examples.costs(parts, lengths)
        if not (good := costs.min(1) < spotter.limit).any():
            return
        if spotter.decoys is not None:
            good &= costs.min(1) <= spotter.decoys.costs(parts, lengths).min(1)
        merits = self._merits(costs, windows, lengths)
        for i in np.flatnonzero(good):
            start = self._now - int(lengths[i])
            found = Candidate(start, self._now, float(merits[i]), spotter.by_class(costs[i]))
            if not found.clashes(*self._last) and np.isnan(self._steps(found)).mean() <= 0.5:
                self._pending.append(found)

    def _steps(self, candidate: Candidate) -> np.ndarray:
        return self._held[max(0, candidate.start - self._first) : candidate.end - self._first]

    def _decide(self) -> list[Event]:
        """Turn the earliest of the best candidates into events, once nothing can beat them."""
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
        length, since = candidate.end - candidate.start, self._now - candidate.end
        if since < SETTINGS.wait * length:
            return True
        if since < SETTINGS.wait_in_motion * length:
            (motion,) = _motion(self._latest(np.array([length]))[0])
            if motion[-2:].mean() > SETTINGS.calm * motion.mean():
                return True
        rivals = [candidate.clashes(self._now - n, self._now) for n in self._beginnings.tolist()]
        windows, lengths = self._latest(np.append(self._beginnings[rivals], length + since))
        costs = self._spotter.beginnings.costs(self._spotter.metric.parts(windows), lengths)
        merits = self._merits(costs, windows, lengths)
        return bool((SETTINGS.patience * merits > candidate.merit).any())

    def _event(self, candidate: Candidate) -> Event:
        """The confidence is the probability of the class, times that of any gesture.

        The latter is one half for a window that costs as much as the limit.
        """
        spotter, lowest = self._spotter, candidate.costs.min()
        belief = beliefs(candidate.costs, spotter.sharpness)
        if belief.max() < SETTINGS.sure:
            belief *= self._classify([spotter.as_take(self._steps(candidate))])[0] + 1e-6
        gesture = 1 / (1 + (lowest / spotter.limit) ** SETTINGS.sharpness)
        confidence = float(gesture * belief.max() / belief.sum())
        start = max(candidate.start, self._last[1])
        return Event(self._labels[int(belief.argmax())], start, candidate.end, confidence)


def _motion(windows: np.ndarray) -> np.ndarray:
    """How much the signal moves within each bin: (window, bin)."""
    return np.sqrt(np.square(windows[:, :, windows.shape[2] // 2 :]).sum(2))
