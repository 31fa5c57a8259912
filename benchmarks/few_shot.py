"""The few-shot classifier beside its peers: python benchmarks/few_shot.py [PART ...]

The series sets are NAME_TRAIN.ts and NAME_TEST.ts in the data folder's timeseries/.
"""

import sys
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

import numpy as np
import torch
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.distances import dtw_pairwise_distance
from measuring import medians, publish, spread, verdict
from sklearn.metrics import roc_auc_score
from torchmetrics.functional.classification import multiclass_calibration_error

from pplightning import ExpertClassifier
from pplightning.data.characters import CharacterTrajectories
from pplightning.data.download import data_root
from pplightning.data.module import Data
from pplightning.data.split import Split
from pplightning.data.user import Sequences
from pplightning.data.vision import MNIST
from pplightning.inputs.sequences import resampled, span
from pplightning.methods.fewshot.fitting import fit_experts

SEEDS = range(5)
SERIES = ("UWaveGestureLibrary", "GunPoint", "Epilepsy", "BasicMotions", "Libras", "PenDigits")
THREADS = torch.get_num_threads()


def series(name: str, **settings: Any) -> Data:
    train, test = (str(data_root() / "timeseries" / f"{name}_{s}.ts") for s in ("TRAIN", "TEST"))
    return Sequences(train, test, **settings)


def draws(source: Callable[..., Data], shots: int | None = 4, **settings: Any) -> Iterator[Data]:
    for seed in SEEDS if shots else [0]:
        yield source(seed=seed, shots=shots, val_size=0, **settings)


def even(split: Split) -> np.ndarray:
    """For the peers. Characters are trimmed and resampled to 100 steps; MiniRocket needs 9."""
    if len({sample.shape for sample in split.x}) > 1:
        return np.stack([resampled(one[:, span(one, "zeros")], 100) for one in split.x])
    return np.stack([resampled(one, 16) if one.shape[1] < 9 else one for one in split.x])


def minirocket(train: Split, seed: int) -> MiniRocketClassifier:
    return MiniRocketClassifier(n_jobs=THREADS, random_state=seed).fit(even(train), train.labels)


def contest(data: Data) -> list[float]:
    """Test accuracies on one draw: ours, MiniRocket's, and nearest neighbour's under DTW."""
    train, test = data.train, data.test
    distances = dtw_pairwise_distance(
        *(even(s).astype(float) for s in (test, train)), n_jobs=THREADS
    )
    answers = (
        ExpertClassifier().fit(train.x, train.labels).predict(test.x),
        minirocket(train, data.seed).predict(even(test)),
        train.labels[distances.argmin(1)],
    )
    return [float(np.mean(answer == test.labels)) for answer in answers]


def sequences() -> None:
    rows = []
    for label, target, settings in (
        ("1 random example", None, {"shots": 1}),
        ("4 random examples", 96.3, {}),
        ("16 random examples", None, {"shots": 16}),
        ("4 cluster centres", 98, {"selection": "clustered"}),
        ("all training data", 99.2, {"shots": None}),
    ):
        scores = list(zip(*map(contest, draws(CharacterTrajectories, **settings)), strict=True))
        goal = f"{target}, {verdict(100 * fmean(scores[0]) >= target)}" if target else ""
        rows.append([f"Characters, {label}", *map(spread, scores), goal])
    means = []
    for name in SERIES:
        results = map(contest, draws(lambda name=name, **settings: series(name, **settings)))
        scores = list(zip(*results, strict=True))
        rows.append([f"{name}, 4 examples", *map(spread, scores), ""])
        means.append(list(map(fmean, scores)))
    ours, rocket, dtw = np.mean(means, 0)
    goal = f"MiniRocket's, {verdict(ours >= rocket)}"
    rows.append(["**Mean of the six**", *(spread([mean]) for mean in (ours, rocket, dtw)), goal])
    publish("sequences", ["Data", "pplightning", "MiniRocket", "1-NN DTW", "Target"], rows)


def images() -> None:
    rows = []
    for shots, target in ((1, 75), (4, 92), (16, 96.5), (None, 97.5)):
        scores = []
        for data in draws(MNIST, shots):
            x, y = data.train.x, data.train.labels
            first = y == 0 if shots is None else slice(None)
            model = ExpertClassifier("images").fit(x[first], y[first])
            for digit in range(len(model.classes_), 10):
                model.add_class(digit, x[y == digit])
            scores.append(model.score(data.test.x, data.test.labels))
        label = f"{shots} a class" if shots else "All, classes added one at a time"
        rows.append([label, spread(scores), f"{target}, {verdict(100 * fmean(scores) >= target)}"])
    publish("images", ["MNIST examples", "pplightning", "Target"], rows)


def with_gap(sample: np.ndarray, random: np.random.Generator) -> np.ndarray:
    trimmed = sample[:, span(sample, "zeros")].copy()
    width = round(0.3 * trimmed.shape[1])
    first = random.integers(trimmed.shape[1] - width + 1)
    trimmed[:, first : first + width] = np.nan
    return trimmed


def uncertainty() -> None:
    found = []
    for data in draws(CharacterTrajectories):
        train, test, random = data.train, data.test, np.random.default_rng(data.seed)
        model = ExpertClassifier().fit(train.x, train.labels)
        probabilities = torch.from_numpy(model.predict_proba(test.x))
        truth = torch.from_numpy(test.targets(model.classes_))
        calibration = multiclass_calibration_error(probabilities, truth, 20).item()
        gaps = model.score([with_gap(sample, random) for sample in test.x], test.labels)

        left_out = random.permutation(model.classes_)[:5]
        known = train[np.flatnonzero(~np.isin(train.labels, left_out))]
        model, strange = (
            ExpertClassifier().fit(known.x, known.labels),
            np.isin(test.labels, left_out),
        )
        flagged = model.is_unknown(test.x)
        auroc = roc_auc_score(strange, model.unknown_score(test.x))
        found.append([calibration, gaps, auroc, flagged[strange].mean(), flagged[~strange].mean()])
    error, gaps, auroc, caught, false_alarms = zip(*found, strict=True)
    met = [verdict(ok) for ok in (fmean(error) < 0.05, fmean(gaps) >= 0.9, fmean(auroc) >= 0.95)]
    publish(
        "uncertainty",
        ["Characters, 4 random examples", "Measured", "Target"],
        [
            ["Calibration error", spread(error, 1, 3), f"0.05, {met[0]}"],
            ["Accuracy with 30% missing in one gap", spread(gaps), f"90, {met[1]}"],
            ["AUROC for 5 classes left out", spread(auroc, 1, 3), f"0.95, {met[2]}"],
            ["Of those classes' samples, % flagged", spread(caught), ""],
            ["Of the known classes' samples, % flagged", spread(false_alarms), ""],
        ],
    )


def speed() -> None:
    data = CharacterTrajectories(shots=4)
    train, x, ready = data.train, data.test.x, even(data.test)
    ours, peer = ExpertClassifier().fit(train.x, train.labels), minirocket(train, 0)
    works = {
        "Predict 1,429 characters": (lambda: ours.predict(x), lambda: peer.predict(ready)),
        "Predict ten times as many": (
            lambda: ours.predict(x * 10),
            lambda: peer.predict(np.tile(ready, (10, 1, 1))),
        ),
        "Predict one": (lambda: ours.predict(x[:1]), lambda: peer.predict(ready[:1])),
        "Fit 20 classes of 4": (
            lambda: ExpertClassifier().fit(train.x, train.labels),
            lambda: minirocket(train, 0),
        ),
    }
    rows = []
    for work, pair in works.items():
        mine, theirs = medians(*pair, repeats=5)
        rows.append(
            [work, f"{mine * 1e3:,.1f} ms", f"{theirs * 1e3:,.1f} ms", f"{theirs / mine:.1f}×"]
        )
    publish("few-shot speed", ["Work", "pplightning", "MiniRocket", "Ratio"], rows)


def _validated(sets: list[Data], settings: dict[str, float]) -> float:
    """Mean accuracy on up to 400 of the training samples that were not drawn as examples."""
    scores = []
    for data in sets:
        pool = data.read_train()
        rest = np.flatnonzero(~np.isin(pool.ids, data.train.ids))
        held = pool[np.random.default_rng(0).permutation(rest)[:400]]
        model = fit_experts(data.inputs, data.train.x, data.train.labels, settings).model
        scores.append(np.mean(model.predict(held.x) == held.labels))
    return fmean(scores)


def ablation() -> None:
    six = [data for n in SERIES for data in draws(lambda n=n, **settings: series(n, **settings))]
    columns = (list(draws(CharacterTrajectories)), six)
    variants = {
        "The default": {},
        "No time warp": {"warp": 0},
        "No bank: start unwarped": {"bank": 1},
        "No steps: the bank alone": {"steps": 0},
        "No pruning of classes": {"survivors": 100},
        "White noise and offsets only": {"covariance": 0},
        "One exemplar a class, not a mixture": {"refined": 1},
        "Always 3 cosines, not the fit's choice": {"cosines": 3},
        "No motifs": {"motifs": 0},
        "No rhythm": {"rhythm": 0},
        "With a channel map": {"channel_map": 0.1},
    }
    rows = [[k, *(spread([_validated(c, v)]) for c in columns)] for k, v in variants.items()]
    publish("sequence ablation", ["Sequences", "Characters", "Six series sets"], rows)

    digits = list(draws(MNIST))
    variants = {
        "The default": {},
        "No warp": {"warp": 0},
        "Affine warp only": {"elastic": 0},
        "No bank: start unwarped": {"bank": 1},
        "No steps: the bank alone": {"steps": 0},
        "No pruning": {"survivors": 40},
        "No edge maps": {"edges": 0},
        "Exemplars' errors taken as independent": {"overlap": 0},
    }
    rows = [[name, spread([_validated(digits, settings)])] for name, settings in variants.items()]
    publish("image ablation", ["Images", "MNIST"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sequences, images, uncertainty, speed, ablation)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
