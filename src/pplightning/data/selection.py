"""Choosing a few training examples of each class."""

from typing import Literal

import numpy as np

from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.predictors.inputs import take

Distance = Literal["euclidean", "dtw"]


def select(pool: Split, shots: int, selection: str, distance: Distance, seed: int) -> Split:
    """`shots` examples a class: drawn at `random`, or the centres of as many `clustered` groups.

    Clustering reads every label in `pool`, so it is not few-shot learning.
    """
    if selection not in ("random", "clustered"):
        raise InputError(f"data.selection is random or clustered, not {selection!r}.")
    assert pool.labels is not None
    classes = np.unique(pool.labels)
    members = [np.flatnonzero(pool.labels == label) for label in classes]
    for label, indices in zip(classes.tolist(), members, strict=True):
        if len(indices) < shots:
            raise InputError(
                f"Class {label!r} has {len(indices)} examples, fewer than data.shots={shots}."
            )
    if selection == "random":
        random = np.random.default_rng(seed)
        return pool[np.concatenate([random.permutation(indices)[:shots] for indices in members])]
    groups = [take(pool.x, indices) for indices in members]
    labels = classes.repeat(shots)
    if distance == "euclidean":
        centres = [_image_centres(np.asarray(group), shots, seed) for group in groups]
        return Split.numbered(np.concatenate(centres), labels)
    sequences = [_sequence_centres(list(group), shots, seed) for group in groups]
    return Split.numbered([centre for group in sequences for centre in group], labels)


def _image_centres(images: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    flat = images.reshape(len(images), -1).astype(np.float32)
    centres = KMeans(count, random_state=seed).fit(flat).cluster_centers_
    return centres.round().clip(0, 255).astype(np.uint8).reshape(count, *images.shape[1:])


def _sequence_centres(sequences: list[np.ndarray], count: int, seed: int) -> list[np.ndarray]:
    raise NotImplementedError
