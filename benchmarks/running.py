"""Running work in a process of its own, so that the peak of memory is that work's.

Nothing heavy is imported here, since a child would inherit this process's peak.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

from measuring import brief

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["pplightning.runs.training", "pplightning.runs.cli", "torch._dynamo"]
)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{brief(self.seconds)}, {self.gigabytes:.1f} GB"


def _call(name: str, *arguments: Any) -> Any:
    module, _, function = name.partition(".")
    return getattr(import_module(module), function)(*arguments)


def forked(name: str, *arguments: Any) -> Any:
    """What `module.function` returns, in a fork of a process that has done the slow imports."""
    with ProcessPoolExecutor(1, _CONTEXT) as pool:
        return pool.submit(_call, name, *arguments).result()


def python(*arguments: object) -> Cost:
    """A whole command, from the start of the interpreter."""
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryFile("w+") as log:
        began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=place, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)}\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9)
