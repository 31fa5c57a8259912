"""Talking between the processes of one job, each of which is a *rank*, numbered from 0.

With a single process, each function simply returns.
"""

import sys
from typing import Any, TypeVar

T = TypeVar("T")


def _group() -> Any:
    """torch.distributed once the processes have joined, else None. Asking imports nothing."""
    distributed = sys.modules.get("torch.distributed")
    joined = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if joined else None


def count() -> int:
    return group.get_world_size() if (group := _group()) else 1


def rank() -> int:
    return group.get_rank() if (group := _group()) else 0


def from_first(value: T) -> T:
    """Rank 0's value, on every rank. The others wait for it, so this also orders file access."""
    box = [value]
    if count() > 1:
        _group().broadcast_object_list(box)
    return box[0]


def from_all(value: T) -> list[T]:
    """Every rank's value in rank order, on every rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        _group().all_gather_object(values, value)
    return values
