"""Few-shot experts beside their peers on archive sets: python benchmarks/archive.py [PART ...]

The sets are archive/NAME/NAME_TRAIN.ts and NAME_TEST.ts in the data folder. Accuracies are kept in
its peers/, so a peer runs once, and the experts once for each version of their source.
"""

import csv
import hashlib
import json
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

import numpy as np
import torch
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
from aeon.classification.interval_based import QUANTClassifier
from measuring import ROOT, publish, spread

from pplightning import ExpertClassifier
from pplightning.data.download import data_root
from pplightning.data.split import Split
from pplightning.data.user import Sequences

ARCHIVE = data_root() / "archive"
NAMES = sorted(folder.name for folder in ARCHIVE.glob("*/"))
SEEDS = {1: range(1), 4: range(5), 16: range(1)}  # for each number of examples a class
QUERIES = 150
TERMS = ("template", "motifs", "patterns", "quantiles", "duration")
SOURCES = sorted((ROOT / "src/pplightning").glob("methods/fewshot/**/*.py"))
OURS = "pplightning-" + hashlib.sha256(b"".join(p.read_bytes() for p in SOURCES)).hexdigest()[:8]
THREADS = torch.get_num_threads()
PEERS: dict[str, Callable[[int], Any]] = {
    "MultiRocket-Hydra": lambda seed: MultiRocketHydraClassifier(n_jobs=THREADS, random_state=seed),
    "MiniRocket": lambda seed: MiniRocketClassifier(n_jobs=THREADS, random_state=seed),
    "QUANT": lambda seed: QUANTClassifier(random_state=seed),
}


@cache
def read(name: str, split: str) -> Split:
    return Sequences("").read(str(ARCHIVE / name / f"{name}_{split}.ts"))


def examples(name: str, shots: int, seed: int) -> Split:
    """`shots` random examples of each class, or all that it has."""
    pool, random = read(name, "TRAIN"), np.random.default_rng(seed)
    members = (np.flatnonzero(pool.labels == label) for label in np.unique(pool.labels))
    return pool[np.concatenate([random.permutation(group)[:shots] for group in members])]


def queries(name: str) -> Split:
    test = read(name, "TEST")
    return test[np.random.default_rng(0).permutation(len(test))[:QUERIES]]


def even(name: str, split: Split) -> np.ndarray:
    """For the peers, which need one length: each sample stretched to the set's median."""
    times = np.linspace(0, 1, int(np.median([x.shape[1] for x in read(name, "TRAIN").x])))
    return np.array(
        [[np.interp(times, np.linspace(0, 1, len(row)), row) for row in x] for x in split.x]
    )


def remembered(method: str, key: str, measure: Callable[[], float]) -> float:
    path = data_root() / "peers" / f"{method}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if key not in known:
        known[key] = measure()
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(known))
    return float(known[key])


def peer_accuracy(peer: str, name: str, shots: int, seed: int) -> float:
    def measure() -> float:
        train, test = examples(name, shots, seed), queries(name)
        model = PEERS[peer](seed).fit(even(name, train), train.labels)
        return float(np.mean(model.predict(even(name, test)) == test.labels))

    return remembered(peer, f"{name} {shots} {seed}", measure)


def accuracy_without(term: str | None, classifier: ExpertClassifier, test: Split) -> float:
    """With one term's precision set to 0, and the others as they were fitted."""
    model = classifier.model_
    if term is not None:
        model = model.using(precisions={**model.inference.precisions, term: 0})
    return float(np.mean(model.predict(test.x) == test.labels))


@lru_cache(1)
def fitted(name: str, shots: int, seed: int) -> ExpertClassifier:
    train = examples(name, shots, seed)
    return ExpertClassifier().fit(train.x, train.labels)


def our_accuracy(name: str, shots: int, seed: int, without: str | None = None) -> float:
    return remembered(
        OURS,
        f"{name} {shots} {seed} {without}",
        lambda: accuracy_without(without, fitted(name, shots, seed), queries(name)),
    )


def few() -> None:
    rows = []
    for shots, seeds in SEEDS.items():
        ours = np.array([[our_accuracy(n, shots, s) for n in NAMES] for s in seeds])
        peers = [
            np.array([[peer_accuracy(peer, n, shots, s) for n in NAMES] for s in seeds])
            for peer in PEERS
        ]
        lead = (ours.mean(0) - peers[0].mean(0)).round(6)
        means = (spread(scores.mean(1).tolist()) for scores in (ours, *peers))
        rows.append([shots, len(seeds), *means, f"{(lead > 0).sum()}; {(lead < 0).sum()}"])
    header = ["Examples a class", "Draws", "pplightning", *PEERS]
    publish("archive", [*header, "Sets won; lost to MultiRocket-Hydra"], rows)


def whole() -> None:
    """On all of the training and test data, beside the accuracies that others have published."""
    with (ARCHIVE / "published_accuracy.csv").open() as file:
        published = {
            (row["name"], row["method"]): float(row["acc_official_split"])
            for row in csv.DictReader(file)
        }

    def measured(name: str) -> float:
        train, test = read(name, "TRAIN"), read(name, "TEST")
        return remembered(
            OURS,
            name,
            lambda: ExpertClassifier().fit(train.x, train.labels).score(test.x, test.labels),
        )

    methods = {"MR-Hydra": "MultiRocket-Hydra", "HC2": "HIVE-COTE 2", "ROCKET": "ROCKET"}
    single = [name for name in NAMES if (name, "MR-Hydra") in published]
    several = [name for name in NAMES if (name, "HC2") in published and name not in single]
    rows = []
    for label, names in (("one channel", single), ("several channels", several)):
        theirs = ([published[n, m] for n in names if (n, m) in published] for m in methods)
        columns = ([measured(name) for name in names], *theirs)
        rows.append(
            [f"{len(names)} of {label}", *(spread([fmean(c)]) if c else "" for c in columns)]
        )
    publish("archive whole", ["Sets", "pplightning", *methods.values()], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (few, whole)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
