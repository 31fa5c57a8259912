"""In which order, and on which threads, the LSTM's kernel runs a job's slots."""

import math
from functools import lru_cache
from threading import get_ident

import numpy as np

from pplightning.networks.lanes import LANES
from pplightning.networks.lstm.kernel import Indices, Job, run_blocks, working_memory
from pplightning.networks.threads import run_on_threads

# Multiply-adds of the forward pass, about half a millisecond's work, that repay waking threads.
_PARALLEL_WORK = 10_000_000
_TASKS_PER_THREAD = 4


@lru_cache(maxsize=8)
def every_expert(samples: int, experts: int) -> tuple[Indices, Indices]:
    """Each slot's expert, and the best order for the slots, when all samples have all experts.

    `LANES` samples go through one expert after another, so that their targets are loaded once.
    """
    slots = np.arange(samples * experts)
    return slots % experts, np.lexsort((slots % experts, slots // (experts * LANES)))


def run(job: Job, order: Indices, steps: int, threads: int) -> None:
    """Fill the job's outputs, on at most `threads` threads.

    The slots run in this `order`. Within each block of it, they must be sorted by expert.
    """
    (slots, code), (_, rows, columns) = job.code.shape, job.weights.shape
    units = rows - 1 - code
    sizes = units, code, columns - 4 * units, steps
    if threads == 1 or slots * steps * units * columns < _PARALLEL_WORK:
        run_blocks(job, working_memory(get_ident(), *sizes), order)
        return
    size = LANES * math.ceil(slots / (LANES * threads * _TASKS_PER_THREAD))
    starts = iter(range(0, slots, size))

    def work() -> None:
        for start in starts:
            run_blocks(job, working_memory(get_ident(), *sizes), order[start : start + size])

    run_on_threads(work, threads)
