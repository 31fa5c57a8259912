"""Run a compiled kernel on torch's own threads.

After each of its operations, torch's OpenMP threads spin for milliseconds in wait for the next. A
second pool would have to share the cores with them, so the kernel borrows these where it can.
"""

import ctypes
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_PROCESS = os.getpid()
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def available_threads() -> int:
    """Torch's thread count; one in a forked child, since OpenMP's threads do not survive a fork.

    A fork server has only imported this file and started no threads, so its children are safe. It
    shows as a process's real parent where another one asked for the process.
    """
    asker = multiprocessing.parent_process()
    served = asker is not None and asker.pid != os.getppid() == _PROCESS
    return torch.get_num_threads() if served or os.getpid() == _PROCESS else 1


def run_on_threads(work: Callable[[], None], threads: int) -> None:
    """Call `work` on up to `threads` threads at once, wait for them, and raise what any raised."""
    if threads == 1:
        return work()
    failures: list[BaseException] = []

    def guarded(_: object) -> None:
        try:
            work()
        except BaseException as failure:
            failures.append(failure)

    if (parallel := _openmp_parallel()) is not None:
        parallel(_Callback(guarded), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(guarded, range(threads))
    if failures:
        raise failures[0]


def share_rows(work: Callable[[slice], None], rows: int, each: int) -> None:
    """Call `work` on slices of `each` of the rows, which the threads take as they become free."""
    firsts = iter(range(0, rows, each))

    def take_turns() -> None:
        for first in firsts:
            work(slice(first, first + each))

    run_on_threads(take_turns, min(available_threads(), 1 + rows // (each + 1)))


@cache
def _openmp_parallel() -> Any:
    """`GOMP_parallel(function, data, threads, flags)` of the OpenMP that torch links, or None."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes = [_Callback, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel
