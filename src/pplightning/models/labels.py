"""Checking labels, and keeping them as they were given."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pplightning.errors import InputError


def label_array(labels: Sequence[Any]) -> np.ndarray:
    """Labels as they were given: NumPy would turn numbers among text into text."""
    for label in labels:
        if not isinstance(label, str | int | float):
            raise InputError(f"A label is text or a number, not {label!r}.")
    return np.array(labels, object if len({type(label) for label in labels}) > 1 else None)


def check_labels(y: Any, count: int) -> list[Any]:
    """One plain label for each of `count` samples. A missing one, or a measurement, is refused."""
    given = np.asarray(y.tolist() if hasattr(y, "tolist") else y, object)
    if given.shape not in ((count,), (count, 1)):
        raise InputError(f"{count} examples need {count} labels, not an array of {given.shape}.")
    labels = [label.item() if hasattr(label, "item") else label for label in given.ravel()]
    for number, label in enumerate(labels):
        if not isinstance(label, str | int | float) or (
            isinstance(label, float) and not math.isfinite(label)
        ):
            raise InputError(f"Sample {number} has no label, but {label!r}.")
        if isinstance(label, float) and not label.is_integer():
            raise InputError(
                f"Sample {number} has the label {label}, so y looks continuous. "
                "Labels are text or whole numbers."
            )
    return labels


def sorted_classes(labels: Iterable[Any]) -> np.ndarray:
    """The distinct labels in order, numbers first. 7 and "7" are one class."""
    distinct: dict[str, Any] = {}
    for label in labels:
        distinct.setdefault(_spelling(label), label)
    return label_array(sorted(distinct.values(), key=lambda label: (isinstance(label, str), label)))


def class_numbers(labels: Iterable[Any], classes: np.ndarray) -> np.ndarray:
    """Each label's place in `classes`, or −1."""
    places = {_spelling(label): place for place, label in enumerate(classes.tolist())}
    return np.array([places.get(_spelling(label), -1) for label in labels], np.int64)


def _spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
