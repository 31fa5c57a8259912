"""Talking between the processes of one job. With one process, each call is a no-op."""

from typing import Any, TypeVar

from torch import distributed

T = TypeVar("T")


def count() -> int:
    joined = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if joined else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def from_first(value: T) -> T:
    """Rank 0's value, on every rank. The others wait for it, so this also orders file access."""
    box = [value]
    if count() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def from_all(value: T) -> list[T]:
    """Every rank's value in rank order, on every rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values
