"""Telling a window that holds a gesture from one that does not, learnt from the examples."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from pplightning.methods.fewshot.spotting.kernels import binned
from pplightning.methods.fewshot.spotting.settings import SETTINGS
from pplightning.methods.fewshot.spotting.templates import Metric, Templates

HOPS = 10  # windows of one length that begin within that length
_BEGINNINGS = (0.5, 0.75)  # shares of a gesture from which it is seen to be under way
_LARGEST = 1e6  # in the examples' standard deviations


class Spotter:
    """`takes` are (time, channel), and `owners` their classes' numbers.

    `doubts` has, for each take, the least and the most by which its length may really have been
    multiplied. `background` holds (time, channel) stretches without a gesture.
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
        varies = overall > 1e-6 * np.abs(self.centre)
        self.scale = np.where(varies, np.maximum(spread, 0.01 * overall), np.inf)
        takes = [self.standardised(take) for take in takes]
        cuts = np.array([_movement(take) for take in takes])
        gestures = [take[start:end] for take, (start, end) in zip(takes, cuts, strict=True)]
        lengths = cuts[:, 1] - cuts[:, 0]
        after = np.array(list(map(len, takes))) - cuts[:, 1]
        self.rests = np.median([cuts[:, 0] / lengths, after / lengths], 1)

        self.owners, self.firsts = owners, np.unique(owners, return_index=True)[1]
        logs = np.log(lengths)[:, None] + np.log(doubts)
        usual = np.add.reduceat(logs, self.firsts) / np.bincount(owners)[:, None]
        spans = (logs + usual[owners]) / 2
        windows = _whole(gestures)
        self.metric = Metric(windows, owners)
        self.examples = Templates(self.metric, windows, spans)
        self.beginnings = Templates(
            self.metric,
            _whole([g[: max(2, round(s * len(g)))] for s in _BEGINNINGS for g in gestures]),
            np.concatenate([spans + np.log(share) for share in _BEGINNINGS]),
        )
        self.lengths = self.examples.lengths()
        self.decoys: Templates | None = None
        self._calibrate(gestures, np.exp(spans.mean(1)), list(map(self.standardised, background)))

    def standardised(self, steps: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(((steps - self.centre) / self.scale).clip(-_LARGEST, _LARGEST))

    def by_class(self, costs: np.ndarray) -> np.ndarray:
        """(window, template) → (window, class): that of each class's best template."""
        return np.minimum.reduceat(costs, self.firsts, axis=1)

    def _calibrate(
        self, gestures: list[np.ndarray], lengths: np.ndarray, background: list[np.ndarray]
    ) -> None:
        """Set the limit between the costs of held-out examples and those of random movement."""
        own = self.examples.costs(self.examples.windows, lengths)
        np.fill_diagonal(own, np.inf)
        own = own.min(1)[np.bincount(self.owners)[self.owners] > 1]
        costs = self._peaks([_random_movement(gestures)])[0]
        chance = float(np.median(costs)) if len(costs) else 1.0
        own = own.clip(0.02 * chance, chance) if len(own) else np.array([0.5 * chance])
        self.limit = min(
            SETTINGS.ceiling, np.median(own) ** (1 - SETTINGS.leniency) * chance**SETTINGS.leniency
        )
        costs, windows, lengths = self._peaks(background)
        if len(costs) > 1:
            self.limit = min(self.limit, max(costs[1], SETTINGS.room * np.quantile(own, 0.9)))
        if count := min(SETTINGS.decoys, int((costs < 1.5 * self.limit).sum())):
            spans = np.log(lengths[:count, None]).repeat(2, 1)
            self.decoys = Templates(self.metric, windows[:count], spans)

    def _peaks(self, stretches: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows that look most like gestures, and do not overlap: costs, bins, lengths."""
        found = []
        for stretch in stretches:
            spans = [
                (start, start + n)
                for n in self.lengths.tolist()
                for start in range(-(n // 6), len(stretch) - n + n // 6 + 1, max(1, n // HOPS))
            ]
            starts, ends = np.array(spans, np.int64).reshape(-1, 2).T.copy()
            costs = np.zeros(len(spans))
            for first in range(0, len(spans), 256):
                rows = slice(first, first + 256)
                windows = binned(stretch, starts[rows], ends[rows])
                costs[rows] = self.examples.costs(windows, ends[rows] - starts[rows]).min(1)
            taken = np.zeros(len(stretch), bool)
            for i in np.argsort(costs)[: np.isfinite(costs).sum()]:
                if (part := taken[max(0, starts[i]) : ends[i]]).mean() < 0.25:
                    part[:] = True
                    found.append(
                        (
                            costs[i],
                            binned(stretch, starts[i : i + 1], ends[i : i + 1])[0],
                            ends[i] - starts[i],
                        )
                    )
        found.sort(key=lambda peak: peak[0])
        return tuple(np.array([peak[k] for peak in found]) for k in range(3))


def _whole(stretches: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([binned(s, np.array([0]), np.array([len(s)])) for s in stretches])


def _movement(take: np.ndarray) -> tuple[int, int]:
    """Where a take's gesture starts and ends, with a little of the rest around it."""
    width = max(2, len(take) // 16)
    mean, square = (uniform_filter1d(v, width, axis=0, mode="nearest") for v in (take, take**2))
    motion = np.sqrt((square - mean**2).clip(0).sum(1))
    first, last = np.flatnonzero(motion >= SETTINGS.still * np.quantile(motion, 0.95))[[0, -1]]
    margin = int(SETTINGS.margin * (last - first))
    return max(0, first - margin), min(len(take), last + 1 + margin)


def _random_movement(gestures: Sequence[np.ndarray]) -> np.ndarray:
    """As large and as smooth as the gestures, but with random phases: (time, channel)."""
    random = np.random.default_rng(0)
    joined = np.concatenate([gestures[i] for i in np.resize(random.permutation(len(gestures)), 40)])
    level = joined.mean(0)
    spectrum = np.fft.rfft(joined - level, axis=0)
    turns = np.exp(2j * np.pi * random.random(spectrum.shape))
    return np.ascontiguousarray(level + np.fft.irfft(spectrum * turns, len(joined), axis=0))
