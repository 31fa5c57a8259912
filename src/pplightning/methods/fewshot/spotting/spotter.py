"""Telling a window that holds a gesture from one that does not, learnt from the examples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from pplightning.inputs.sequences import bridged
from pplightning.methods.fewshot.spotting.kernels import binned
from pplightning.methods.fewshot.spotting.metric import Metric, Parts
from pplightning.methods.fewshot.spotting.settings import SETTINGS
from pplightning.methods.fewshot.spotting.templates import Templates

HOPS = 10  # a window moves on by its length over this
_BEGINNINGS = (0.5, 0.6, 0.7, 0.8, 0.9)  # first parts of a gesture that show it to be under way
_BEGUN = 4  # the beginnings of this many examples a class are kept
_LARGEST = 1e6  # values are clipped to this, in the examples' standard deviations
_CLOSE = 0.1  # differences between costs under this say little about the class
_RANDOM_GESTURES = 40  # random movement lasts as long as this many gestures
_HELD_OUT = 200  # the most examples that are explained by the others, to see what a gesture costs
_CHUNK = 256  # windows at a time


class _Peak(NamedTuple):
    cost: float
    steps: np.ndarray


class Spotter:
    """A window is a gesture if it costs less than `limit`, and less than under any of `decoys`.

    `takes` are (time, channel), and `owners` their classes' numbers, in rising order. `doubts` has
    the least and the greatest factor by which each take's true length may differ from the given
    one. `background` holds (time, channel) stretches without a gesture. The decoys are those of its
    windows that look most like gestures.
    """

    def __init__(
        self,
        takes: Sequence[np.ndarray],
        owners: np.ndarray,
        doubts: np.ndarray,
        background: Sequence[np.ndarray],
    ) -> None:
        self.centre = np.mean([take.mean(0) for take in takes], 0)
        spread = np.sqrt(np.mean([take.var(0) for take in takes], 0))
        overall = np.concatenate(takes).std(0)
        # A channel that is constant in the examples has a scale of 0, and is left out.
        self.scale = np.maximum(spread, 0.01 * overall) * (overall > 1e-6 * np.abs(self.centre))
        self._gain = np.divide(1, self.scale, np.zeros_like(spread), where=self.scale > 0)

        takes = [self.standardised(take) for take in takes]
        starts, ends = np.array([_movement(take) for take in takes]).T
        gestures = [take[start:end] for take, start, end in zip(takes, starts, ends, strict=True)]
        lengths, after = ends - starts, [len(take) for take in takes] - ends
        self._rests = np.median([starts / lengths, after / lengths], 1)
        self._firsts = np.unique(owners, return_index=True)[1]
        logs = np.log(lengths[:, None] * doubts)
        usual = np.add.reduceat(logs, self._firsts) / np.bincount(owners)[:, None]
        spans = (logs + usual[owners]) / 2

        windows = _whole(gestures)
        self.metric = Metric(windows, owners)
        examples = self.metric.parts(windows)
        self.examples = Templates(self.metric.pooled(examples), spans)
        self.lengths = self.examples.lengths()
        few = np.flatnonzero(np.arange(len(owners)) - self._firsts[owners] < _BEGUN)
        begun = [gestures[i][: 1 + int(share * lengths[i])] for share in _BEGINNINGS for i in few]
        self.beginnings = Templates(
            self.metric.parts(_whole(begun)),
            np.concatenate([spans[few] + np.log(share) for share in _BEGINNINGS]),
        )

        tried = np.flatnonzero(np.bincount(owners)[owners] > 1)
        tried = tried[:: max(1, math.ceil(len(tried) / _HELD_OUT))]
        some = Parts(*(part[tried] for part in examples))
        held_out = Templates(examples, spans).costs(some, np.exp(logs[tried].mean(1)))
        held_out[np.arange(len(tried)), tried] = np.inf  # an example may not explain itself
        held_out = self.by_class(held_out)
        self.sharpness = _sharpness(held_out, owners[tried])
        peaks = self._peaks(list(map(self.standardised, background)))
        self.limit = _limit(
            held_out.min(1),
            [peak.cost for peak in self._peaks([_random_movement(gestures)])],
            [peak.cost for peak in peaks],
        )
        self.decoys = None
        if near := [steps for cost, steps in peaks[: SETTINGS.decoys] if cost < 1.5 * self.limit]:
            spans = np.log([[len(steps)] * 2 for steps in near])
            self.decoys = Templates(self.metric.parts(_whole(near)), spans)

    def standardised(self, steps: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(((steps - self.centre) * self._gain).clip(-_LARGEST, _LARGEST))

    def as_take(self, steps: np.ndarray) -> np.ndarray:
        """Standardised steps as (channels, time), in the examples' units and with their rests."""
        raw = bridged(steps.T) * self.scale[:, None] + self.centre[:, None]
        return np.pad(raw, [(0, 0), (self._rests * len(steps)).astype(int)], "edge")

    def by_class(self, costs: np.ndarray) -> np.ndarray:
        """(..., example) costs → (..., class): the lowest of each class."""
        return np.minimum.reduceat(costs, self._firsts, axis=-1)

    def _peaks(self, stretches: Sequence[np.ndarray]) -> list[_Peak]:
        """The windows that look most like gestures and hardly overlap, the cheapest first."""
        peaks = []
        for stretch in stretches:
            firsts = [
                np.arange(-(n // 6), len(stretch) - n + n // 6 + 1, max(1, n // HOPS))
                for n in self.lengths
            ]
            starts, lengths = np.concatenate(firsts), self.lengths.repeat(list(map(len, firsts)))
            ends, costs = starts + lengths, np.zeros(len(starts))
            for first in range(0, len(starts), _CHUNK):
                rows = slice(first, first + _CHUNK)
                windows = self.metric.parts(binned(stretch, starts[rows], ends[rows]))
                costs[rows] = self.examples.costs(windows, lengths[rows]).min(1)
            taken = np.isnan(stretch).all(1)
            for i in np.argsort(costs)[: np.isfinite(costs).sum()]:
                window = slice(max(0, starts[i]), ends[i])
                if np.count_nonzero(taken[window]) <= SETTINGS.shared * lengths[i]:
                    taken[window] = True
                    peaks.append(_Peak(costs[i], stretch[window]))
        return sorted(peaks, key=lambda peak: peak.cost)


def beliefs(costs: np.ndarray, sharpness: float) -> np.ndarray:
    """(..., class) costs → probabilities."""
    odds = ((costs.min(-1, keepdims=True) + _CLOSE) / (costs + _CLOSE)) ** sharpness
    return odds / odds.sum(-1, keepdims=True)


def _sharpness(held_out: np.ndarray, owners: np.ndarray) -> float:
    """The sharpness that best predicts held-out classes. Without any, it is half the most."""
    choices = SETTINGS.sharpness * np.array([0.5, 1, 0.7, 0.35, 0.25, 0.125])
    fits = [np.log(beliefs(held_out, s)[np.arange(len(owners)), owners]).sum() for s in choices]
    return float(choices[np.argmax(fits)])


def _limit(held_out: np.ndarray, random: Sequence[float], background: Sequence[float]) -> float:
    """The most that a gesture may cost: between held-out examples' costs and random movement's.

    Background that costs less lowers it, but not so far that the examples would be missed. One
    window of the background may be a gesture that nobody labelled, so the second lowest counts.
    """
    chance = float(np.median(random)) if random else 1.0
    own = held_out.clip(0.02 * chance, 1) if len(held_out) else np.array([0.4 * chance])
    usual, high = np.quantile(own, [0.5, 0.9])
    limit = usual ** (1 - SETTINGS.leniency) * chance**SETTINGS.leniency
    limit = max(limit, min(1, SETTINGS.room * usual))
    if len(background) > 1:
        limit = min(limit, max(background[1], SETTINGS.room * high))
    return float(min(limit, SETTINGS.ceiling))


def _whole(stretches: Sequence[np.ndarray]) -> np.ndarray:
    """Each stretch, binned as one window."""
    return np.concatenate([binned(s, np.array([0]), np.array([len(s)])) for s in stretches])


def _movement(take: np.ndarray) -> tuple[int, int]:
    """Where a take's gesture starts and ends, with a little of the rest around it."""
    width = max(2, len(take) // 16)
    mean, square = (uniform_filter1d(v, width, axis=0, mode="nearest") for v in (take, take**2))
    motion = np.sqrt((square - mean**2).clip(0).sum(1))
    first, last = np.flatnonzero(motion >= SETTINGS.still * np.quantile(motion, 0.95))[[0, -1]]
    margin = 1 + int(SETTINGS.margin * (last - first))
    return max(0, first - margin), min(len(take), last + 1 + margin)


def _random_movement(gestures: Sequence[np.ndarray]) -> np.ndarray:
    """A signal (time, channel) with the gestures' spectrum, but random phases."""
    random = np.random.default_rng(0)
    chosen = np.resize(random.permutation(len(gestures)), _RANDOM_GESTURES)
    joined = np.concatenate([gestures[i] for i in chosen.tolist()])
    level = joined.mean(0)
    spectrum = np.fft.rfft(joined - level, axis=0)
    turns = np.exp(2j * np.pi * random.random(spectrum.shape))
    return np.ascontiguousarray(level + np.fft.irfft(spectrum * turns, len(joined), axis=0))
