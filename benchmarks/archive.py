"""Few-shot experts beside their peers on archive sets: python benchmarks/archive.py [PART ...]

The sets are archive/NAME/NAME_TRAIN.ts and NAME_TEST.ts in the data folder. A peer's accuracies are
kept in the data folder's peers/, so it runs once.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketHydraClassifier
from aeon.classification.interval_based import QUANTClassifier

from pplightning.data.download import data_root
from pplightning.data.split import Split
from pplightning.data.user import Sequences

ARCHIVE = data_root() / "archive"
NAMES = sorted(folder.name for folder in ARCHIVE.glob("*/"))
SEEDS = {1: range(2), 4: range(5), 16: range(2)}  # for each number of examples a class
QUERIES = 150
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


def peer_accuracy(peer: str, name: str, shots: int, seed: int) -> float:
    path = data_root() / "peers" / f"{peer}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if (key := f"{name} {shots} {seed}") not in known:
        train, test = examples(name, shots, seed), queries(name)
        model = PEERS[peer](seed).fit(even(name, train), train.labels)
        known[key] = float(np.mean(model.predict(even(name, test)) == test.labels))
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(known))
    return float(known[key])
