"""The few-shot classifier beside its peers: python benchmarks/few_shot.py [PART ...]

The series sets are NAME_TRAIN.ts and NAME_TEST.ts in the data folder's timeseries/, and the wand's
takes are in its recordings/wand_files/. `speed` and `terms` also use the sets of archive.py.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import archive
import numpy as np
import torch
from aeon.classification.convolution_based import MiniRocketClassifier
from measuring import brief, medians, publish, spread
from sklearn.metrics import roc_auc_score
from torchmetrics.functional.classification import multiclass_calibration_error

from pplightning import ExpertClassifier
from pplightning.data.characters import CharacterTrajectories
from pplightning.data.download import data_root
from pplightning.data.module import Data
from pplightning.data.selection import centres, select
from pplightning.data.split import Split
from pplightning.data.user import Sequences
from pplightning.inputs.sequences import resampled, span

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


def contest(name: str, train: Split, test: Split, seed: int) -> list[float]:
    """Test accuracies on one draw: ours, and MiniRocket's."""

    def peer() -> float:
        return float(np.mean(minirocket(train, seed).predict(even(test)) == test.labels))

    ours = ExpertClassifier().fit(train.x, train.labels).score(test.x, test.labels)
    return [ours, archive.remembered("MiniRocket", f"{name} {len(train)} {seed}", peer)]


def wand(seed: int) -> tuple[Split, Split]:
    """Three gestures and rest: four examples each from every other take, and the other takes."""
    takes = Sequences("").read(str(data_root() / "recordings" / "wand_files"))
    order = takes.ids.argsort()
    pool, test = (
        half[np.flatnonzero(half.labels != "_unknown")]
        for half in map(takes.__getitem__, (order[::2], order[1::2]))
    )
    return select(pool, 4, "random", seed, centres), test


def sequences() -> None:
    def scores(name: str, sets: Iterator[Data]) -> np.ndarray:
        return np.array([contest(name, data.train, data.test, data.seed) for data in sets])

    found = {
        f"Characters, {shots or 'all'}": scores("characters", draws(CharacterTrajectories, shots))
        for shots in (1, 4, 16, None)
    }
    found["Wand, 4"] = np.array([contest("wand", *wand(seed), seed) for seed in SEEDS])
    six = {f"{name}, 4": scores(name, draws(partial(series, name))) for name in SERIES}
    found |= six | {"**Mean of the six**": np.mean(list(six.values()), 0)}
    rows = [[label, *map(spread, table.T.tolist())] for label, table in found.items()]
    publish("sequences", ["Data, examples a class", "pplightning", "MiniRocket"], rows)


def with_gap(sample: np.ndarray, random: np.random.Generator) -> np.ndarray:
    trimmed = sample[:, span(sample, "zeros")].copy()
    width = round(0.3 * trimmed.shape[1])
    first = random.integers(trimmed.shape[1] - width + 1)
    trimmed[:, first : first + width] = np.nan
    return trimmed


def _uncertainty(data: Data) -> list[float]:
    train, test, random = data.train, data.test, np.random.default_rng(data.seed)
    test = test[random.permutation(len(test))[:400]]
    model = ExpertClassifier().fit(train.x, train.labels)
    probabilities = torch.from_numpy(model.predict_proba(test.x))
    truth = torch.from_numpy(test.targets(model.classes_))
    calibration = multiclass_calibration_error(probabilities, truth, 20).item()
    gaps = model.score([with_gap(sample, random) for sample in test.x[:100]], test.labels[:100])

    left_out = random.permutation(model.classes_)[:5]
    known = train[np.flatnonzero(~np.isin(train.labels, left_out))]
    model, strange = ExpertClassifier().fit(known.x, known.labels), np.isin(test.labels, left_out)
    flagged, auroc = model.is_unknown(test.x), roc_auc_score(strange, model.unknown_score(test.x))
    noise = [random.normal(0, size, (3, 120)) for size in (0, 0.01, 1) for _ in range(10)]
    empty = model.is_unknown(noise).mean()
    return [calibration, gaps, auroc, flagged[strange].mean(), flagged[~strange].mean(), empty]


def uncertainty() -> None:
    shots = (2, 4, 16)
    found = np.array([list(map(_uncertainty, draws(CharacterTrajectories, k))) for k in shots])
    labels = (
        "Calibration error, %",
        "Accuracy with 30% missing in one gap",
        "AUROC for 5 classes left out, %",
        "Those classes' samples flagged, %",
        "Known classes' samples flagged, %",
        "Blank, still or noise flagged, %",
    )
    rows = [[label, *map(spread, found[..., i].tolist())] for i, label in enumerate(labels)]
    publish("uncertainty", ["Characters", *(f"{k} examples" for k in shots)], rows)


def _in_turn(predict: Callable[[Any], object], batches: Sequence[Any]) -> Callable[[], object]:
    predict(batches[0])  # whatever is compiled or built at first use is not timed
    return lambda: [predict(batch) for batch in batches]


def speed() -> None:
    data = CharacterTrajectories(shots=4)
    train, x, ready = data.train, data.test.x, even(data.test)
    fits = (lambda: ExpertClassifier().fit(train.x, train.labels), lambda: minirocket(train, 0))
    ours, peer = (fit() for fit in fits)
    whole = medians(_in_turn(ours.predict, [x]), _in_turn(peer.predict, [ready]), repeats=3)
    some = [slice(i, i + 1) for i in range(0, 1400, 14)]
    singly = [(ours.predict, x), (peer.predict, ready)]
    works = (_in_turn(predict, [inputs[one] for one in some]) for predict, inputs in singly)
    each = [seconds / len(some) for seconds in medians(*works, repeats=5)]
    found = [
        (f"Predict {len(x):,} characters", "MiniRocket", whole),
        ("Predict one", "MiniRocket", each),
        ("Fit 20 classes of 4", "MiniRocket", medians(*fits, repeats=3)),
    ]
    names, own, rivals = archive.NAMES[4::7], [], []
    for name in names:
        train, test = archive.examples(name, 4, 0), archive.queries(name)
        peer = archive.PEERS["MultiRocket-Hydra"](0).fit(archive.even(name, train), train.labels)
        own.append(_in_turn(archive.fitted(name, 4, 0).predict, [test.x]))
        rivals.append(partial(peer.predict, archive.even(name, test)))
    times = medians(lambda: [run() for run in own], lambda: [run() for run in rivals], repeats=3)
    found.append((f"Predict the queries of {len(names)} archive sets", "MultiRocket-Hydra", times))
    rows = [
        [work, brief(ours), f"{name}: {brief(theirs)}", f"{theirs / ours:.1f}×"]
        for work, name, (ours, theirs) in found
    ]
    publish("few-shot speed", ["Work", "pplightning", "Peer", "Ratio"], rows)


def terms() -> None:
    """What each term buys: the accuracy with 4 examples a class, when its precision is set to 0."""
    left_out = (None, *archive.TERMS)

    def without(data: Data) -> list[float]:
        model = ExpertClassifier().fit(data.train.x, data.train.labels)
        test = data.test[np.random.default_rng(0).permutation(len(data.test))[:400]]
        return [archive.accuracy_without(term, model, test) for term in left_out]

    draws_of_archive = ((name, 4, seed) for name in archive.NAMES for seed in range(2))
    columns = (
        [[archive.our_accuracy(*draw, term) for term in left_out] for draw in draws_of_archive],
        [without(data) for data in draws(CharacterTrajectories)],
        [without(data) for name in SERIES for data in draws(partial(series, name))],
    )
    labels = ["All five", *(f"Without {term}" for term in archive.TERMS)]
    means = np.transpose([np.mean(column, 0) for column in columns])
    rows = [[label, *(spread([m]) for m in row)] for label, row in zip(labels, means, strict=True)]
    publish("sequence terms", ["Terms", "Archive", "Characters", "Six series sets"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sequences, uncertainty, speed, terms)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
