"""Choosing examples: those held out for validation, and a few of each class to train on."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pplightning.data.split import Split, places_by_label
from pplightning.errors import InputError
from pplightning.inputs.base import Samples, take
from pplightning.inputs.sequences import SequenceInputs, bridged, resampled, span

_CLUSTERED_STEPS = 64


def held_out(pool: Split, size: float) -> np.ndarray:
    """A mask of the samples to hold out: `size` of them, or below 1, that share of each class.

    The choice is the same for every seed. A share always leaves a class an example to train on.
    """
    order, held = np.random.default_rng(0).permutation(len(pool)), np.zeros(len(pool), bool)
    if size >= 1 or not size:
        held[order[: int(size)]] = True
        return held
    labels = np.zeros(len(pool)) if pool.labels is None else pool.labels[order]
    for places in places_by_label(labels).values():
        members = order[places]
        held[members[: min(round(size * len(members)), len(members) - 1)]] = True
    return held


def select(
    pool: Split,
    shots: int,
    selection: str,
    seed: int,
    cluster: Callable[[Samples, int, int], Samples],
) -> Split:
    """`shots` examples a class: drawn at `random`, or the centres of as many `clustered` groups.

    Clustering reads every label in `pool`, so it is not few-shot learning.
    """
    if selection not in ("random", "clustered"):
        raise InputError(f"data.selection is random or clustered, not {selection!r}.")
    if pool.labels is None:
        raise InputError("data.shots needs labelled data.")
    by_label = places_by_label(pool.labels)
    classes, members = np.unique(pool.labels), by_label.values()
    for label, indices in by_label.items():
        if len(indices) < shots:
            raise InputError(
                f"Class {label!r} has {len(indices)} examples, fewer than data.shots={shots}."
            )
    if selection == "random":
        random = np.random.default_rng(seed)
        return pool[np.concatenate([random.permutation(indices)[:shots] for indices in members])]
    found = [one for indices in members for one in cluster(take(pool.x, indices), shots, seed)]
    x = np.stack(found) if isinstance(pool.x, np.ndarray) else found
    return replace(pool, x=x, labels=classes.repeat(shots), ids=np.arange(len(found)), times=None)


def centres(group: Samples, count: int, seed: int) -> Samples:
    """k-means centres: Euclidean for images, and DTW barycentres for sequences."""
    if isinstance(group, np.ndarray):
        from sklearn.cluster import KMeans

        flat = group.reshape(len(group), -1).astype(np.float32)
        found = KMeans(count, random_state=seed).fit(flat).cluster_centers_
        return found.round().clip(0, 255).astype(np.uint8).reshape(count, *group.shape[1:])
    padding = SequenceInputs.fitted(group)["padding"]
    trimmed = [bridged(sample[:, span(sample, padding)]) for sample in group]
    stretched = np.stack([resampled(sample, _CLUSTERED_STEPS) for sample in trimmed])
    found = dtw_kmeans(stretched, count, seed, "ba").cluster_centers_
    length = int(np.median([sample.shape[1] for sample in trimmed]))
    return [resampled(centre, max(2, length)).astype(float) for centre in found]


def dtw_kmeans(sequences: np.ndarray, count: int, seed: int, averaging: str) -> Any:
    """k-means under dynamic time warping, fitted. `averaging` is "mean" or "ba" (barycentre)."""
    from aeon.clustering import TimeSeriesKMeans

    clustering = TimeSeriesKMeans(
        count,
        distance="dtw",
        distance_params={"window": 0.2},
        averaging_method=averaging,
        average_params={"max_iters": 5} if averaging == "ba" else None,
        init="kmeans++",
        n_init=1,
        max_iter=10,
        random_state=seed,
    )
    threads = torch.get_num_threads()
    with warnings.catch_warnings(action="ignore"):
        clustering.fit(sequences.astype(float))
    # Numba shares OpenMP with torch, and has just changed its number of threads.
    torch.set_num_threads(threads)
    return clustering
