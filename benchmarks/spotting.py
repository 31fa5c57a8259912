"""Spotting beside MiniRocket on sliding windows: python benchmarks/spotting.py [accuracy] [speed]

`accuracy` reads recordings/postures and recordings/wand_files in the data folder. `speed` needs no
data, and takes under a minute.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch
from measuring import brief, medians, publish, spread
from scipy.ndimage import gaussian_filter1d

import pplightning as pp
from pplightning.data.download import data_root
from pplightning.inputs.sequences import resampled
from pplightning.models.events import Event, matches

RECORDINGS = data_root() / "recordings"
SHOTS, SEEDS = 4, range(5)

Truth = list[tuple[str, int, int]]
Labelled = tuple[np.ndarray, Truth]


@dataclass(frozen=True)
class Trial:
    x: list[np.ndarray]
    y: list[str]
    background: list[np.ndarray]
    recordings: list[Labelled]


def drawn(pool: dict[str, list[np.ndarray]], seed: int) -> tuple[list[np.ndarray], list[str]]:
    random = np.random.default_rng(seed)
    chosen = [
        (takes[i], y) for y, takes in pool.items() for i in random.permutation(len(takes))[:SHOTS]
    ]
    return [take for take, _ in chosen], [label for _, label in chosen]


def joined(parts: Sequence[tuple[str, np.ndarray]]) -> Labelled:
    """Takes end to end. Those whose label starts with _ are not gestures."""
    edges = np.cumsum([0, *(take.shape[1] for _, take in parts)]).tolist()
    spans = zip((label for label, _ in parts), edges, edges[1:], strict=False)
    return np.concatenate([take for _, take in parts], 1), [s for s in spans if s[0][0] != "_"]


@cache
def person(number: int) -> list[list[tuple[str, np.ndarray]]]:
    """Each of a person's recordings, cut wherever its label changes."""
    recordings = []
    for path in sorted((RECORDINGS / "postures").glob(f"person{number:02}_*.csv")):
        table = pd.read_csv(path).fillna({"label": "_"})
        runs = table.groupby((table.label != table.label.shift()).cumsum())
        recordings.append([(run.label.iloc[0], run.iloc[:, 1:7].to_numpy().T) for _, run in runs])
    return recordings


def postures(seed: int) -> Trial:
    """Examples and background from four of people 1 to 8. People 9 to 15 are scored."""
    people = (np.random.default_rng(seed).permutation(8)[:4] + 1).tolist()
    pool: dict[str, list[np.ndarray]] = {}
    for label, take in (part for number in people for cut in person(number) for part in cut):
        pool.setdefault(label, []).append(take)
    background = pool.pop("_")
    scored = [joined(cut) for number in range(9, 16) for cut in person(number)]
    return Trial(*drawn(pool, seed), background, scored)


@cache
def wand_takes(label: str) -> list[np.ndarray]:
    paths = sorted((RECORDINGS / "wand_files").glob(f"{label}.*.csv"))
    return [pd.read_csv(path).to_numpy()[:, 1:].T for path in paths]


def wand(seed: int) -> Trial:
    """Examples from every other take. The rest are joined: a gesture, then idle or unknown."""
    random, kinds = np.random.default_rng(seed), (["alpha", "beta", "gamma"], ["_idle", "_unknown"])
    examples, background = (drawn({y: wand_takes(y)[::2] for y in some}, seed) for some in kinds)
    scored = ([(y, take) for y in some for take in wand_takes(y)[1::2]] for some in kinds)
    shuffled = ([takes[i] for i in random.permutation(len(takes))] for takes in scored)
    parts = [part for pair in zip(*shuffled, strict=False) for part in pair]
    return Trial(*examples, background[0], [joined(parts)])


def scores(found: Sequence[list[Event]], trial: Trial) -> tuple[float, float, float]:
    """F1, and the misses and false alarms for each true gesture."""
    truths = [truth for _, truth in trial.recordings]
    hits = sum(len(matches(*pair)) for pair in zip(found, truths, strict=True))
    true, events = sum(map(len, truths)), sum(map(len, found))
    return 2 * hits / (true + events), 1 - hits / true, (events - hits) / true


def ours(classifier: pp.ExpertClassifier, trial: Trial) -> tuple[float, ...]:
    """The scores, and the median delay from a gesture's end to its event, over its length."""
    found, delays = [], []
    for x, truth in trial.recordings:
        stream, steps = classifier.stream(), x.shape[1]
        timed = [(e, t + 5) for t in range(0, steps, 5) for e in stream.push(x[:, t : t + 5])]
        timed += [(event, steps) for event in stream.close()]
        found.append([event for event, _ in timed])
        pairs = ((timed[i][1], *truth[j][1:]) for i, j in matches(found[-1], truth).items())
        delays += [(now - end) / (end - start) for now, start, end in pairs]
    return *scores(found, trial), float(np.median(delays))


def windows(x: np.ndarray, widths: Sequence[int], hops: int) -> Iterator[tuple[int, int]]:
    for width in widths:
        yield from ((t, t + width) for t in range(0, x.shape[1] - width + 1, width // hops))


def minirocket(trial: Trial, seed: int) -> tuple[float, float, float]:
    """Windows of three widths, and the best that do not overlap.

    It learns from five crops of each example, and a background class of the background's windows
    and of gestures that are half in view. It gets the threshold that scores best, in hindsight.
    """
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.preprocessing import StandardScaler

    random, pooled = np.random.default_rng(seed), np.concatenate(trial.x, 1)
    widths = (np.median([x.shape[1] for x in trial.x]) * np.array([0.7, 1, 1.4])).astype(int)

    def even(takes: Sequence[np.ndarray]) -> np.ndarray:
        stacked = np.array([resampled(take, 64) for take in takes])
        return (stacked - pooled.mean(1)[:, None]) / pooled.std(1)[:, None]

    def shifted(x: np.ndarray, share: float) -> np.ndarray:
        return x.take(np.arange(x.shape[1]) + int(share * x.shape[1]), 1, mode="clip")

    quiet = [x[:, a:b] for x in trial.background for a, b in windows(x, widths, 4)]
    others = [quiet[i] for i in random.permutation(len(quiet))[:300]]
    others += [shifted(x, share) for x in trial.x for share in (-0.6, 0.6)]
    crops = [shifted(x, share) for x in trial.x for share in (-0.15, -0.07, 0, 0.07, 0.15)]
    rocket, scaler = MiniRocket(random_state=seed), StandardScaler(with_mean=False)
    features = scaler.fit_transform(rocket.fit_transform(even(crops + others)))
    ridge = RidgeClassifierCV(np.logspace(-3, 4, 12), class_weight="balanced")
    ridge.fit(features, [*np.repeat(trial.y, 5), *["_"] * len(others)])

    candidates = []
    for x, _ in trial.recordings:
        spans = list(windows(x, widths, 6))
        features = scaler.transform(rocket.transform(even([x[:, a:b] for a, b in spans])))
        votes = ridge.decision_function(features)  # "_" sorts first
        margins, taken, kept = votes[:, 1:].max(1) - votes[:, 0], np.zeros(x.shape[1], bool), []
        for i in np.argsort(-margins):
            if taken[slice(*spans[i])].mean() < 0.1:
                taken[slice(*spans[i])] = True
                kept.append(Event(ridge.classes_[1 + votes[i, 1:].argmax()], *spans[i], margins[i]))
        candidates.append(sorted(kept, key=lambda event: event.start))
    return max(
        scores([[e for e in events if e.confidence > least] for events in candidates], trial)
        for least in np.linspace(-1, 1.5, 26)
    )


def accuracy() -> None:
    sets: dict[str, Callable[[int], Trial]] = {"Postures": postures, "Wand": wand}
    rows = []
    for name, make in sets.items():
        results: dict[str, list[tuple[float, ...]]] = {}
        for seed in SEEDS:
            trial = make(seed)
            classifier = pp.ExpertClassifier().fit(trial.x, trial.y)
            results.setdefault("pplightning, examples alone", []).append(ours(classifier, trial))
            classifier.model_.add_background(trial.background)
            results.setdefault("pplightning, with background", []).append(ours(classifier, trial))
            results.setdefault("MiniRocket, with background", []).append(minirocket(trial, seed))
        for method, runs in results.items():
            f1, misses, alarms, *delay = zip(*runs, strict=True)
            late = spread(delay[0], 1, 2) if delay else ""
            rows.append([name, method, spread(f1, 1, 3), spread(misses), spread(alarms), late])
    header = ["Recordings", "Method", "F1", "Misses, %", "False alarms, %", "Delay"]
    publish("spotting-accuracy", header, rows)


def speed() -> None:
    """Ten classes of smooth gestures in six channels, with a second of rest between them."""
    torch.set_num_threads(1)
    random = np.random.default_rng(0)

    def smooth() -> np.ndarray:
        curves = gaussian_filter1d(random.normal(size=(6, 200)), 8) * np.hanning(200) ** 0.5
        return curves / curves.std()

    def take(shape: np.ndarray, steps: int) -> np.ndarray:
        varied = resampled(shape + 0.6 * smooth(), int(steps * random.uniform(0.8, 1.2)))
        return varied * random.uniform(0.7, 1.4) + 0.03 * random.normal(size=varied.shape)

    shapes, rows = {str(label): smooth() for label in range(10)}, []
    for steps in (30, 100, 300):
        y = list(shapes) * SHOTS
        classifier = pp.ExpertClassifier().fit([take(shapes[label], steps) for label in y], y)
        parts = [(label, take(shapes[label], steps)) for label in y * 2]
        x, _ = joined(
            [p for part in parts for p in (part, ("_", 0.03 * random.normal(size=(6, 100))))]
        )
        stream, pushes = classifier.stream(), []
        for first in range(0, x.shape[1], 10):
            began = time.perf_counter()
            stream.push(x[:, first : first + 10])
            pushes.append(time.perf_counter() - began)
        (seconds,) = medians(lambda: classifier.spot(x), repeats=3)  # noqa: B023
        times = [brief(value) for value in np.quantile(pushes, [0.5, 0.99])]
        rows.append([f"{steps / 100:g} s", f"{x.shape[1] / 100 / seconds:.0f}", *times])
    header = ["A gesture lasts", "Times real time", "Median push", "99th percentile"]
    publish("spotting-speed", header, rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part]()
