"""A sweep's jobs: their folders, and which of them still need doing."""

import json
import math
import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

import yaml
from filelock import FileLock

from pplightning import ranks
from pplightning.errors import InputError, message_for
from pplightning.files import write_json
from pplightning.runs import cluster, objective, processes
from pplightning.runs.job import Job
from pplightning.typecheck import require_type

RECORD = "job.json"


def commands(arguments: list[str], definitions: Path) -> list[list[str]]:
    """A command line, or with `sweep=NAME` one for each grid of that sweep.

    Hydra sweeps over one product of values, and a table of results is seldom that. A named sweep is
    a list of products that share a folder. What the user types replaces the grids' own values.
    """
    names = [argument.partition("=")[2] for argument in arguments if argument.startswith("sweep=")]
    if not names:
        return [arguments]
    known = {path.stem: path for path in sorted(definitions.glob("*.yaml"))}
    if not (path := known.get(names[-1], Path(names[-1]))).is_file():
        raise InputError(f"There is no sweep {names[-1]!r}. Known: {', '.join(known)}.")
    given = [a for a in arguments if a not in ("-m", "--multirun") and not a.startswith("sweep=")]
    keys = {argument.partition("=")[0] for argument in given}
    lines = yaml.safe_load(path.read_bytes())
    require_type(f"The sweep in {path}", lines, list[str])
    grids = [line.split() for line in lines]
    return [["-m", *(o for o in grid if o.partition("=")[0] not in keys), *given] for grid in grids]


def job_name(overrides: Iterable[str]) -> str:
    """A folder name that depends on a job's settings, and not on its place in the sweep."""
    settings = sorted(o for o in overrides if not o.lstrip("+").startswith("hydra"))
    pairs = (setting.partition("=") for setting in settings)
    readable = "_".join(f"{key.split('.')[-1]}-{Path(value).name}" for key, _, value in pairs)
    checksum = crc32("\n".join(settings).encode())
    return f"{re.sub(r'[^A-Za-z0-9._-]', '', readable)[:100]}_{checksum:08x}".lstrip("._")


def run_job(job: Job) -> float | None:
    """Do what is left of one job, and return its objective."""
    cluster.join()
    first = ranks.rank() == 0
    # A search may draw the same settings twice at once. The second waits, and shares the result.
    with FileLock(job.folder / ".job.lock") if first else nullcontext():
        finished = _attempt(job, first)
        if not (finished and first):
            return objective.worst(job)
        value = objective.of_job(job)
        if job.search or job.config["objective"]:
            _note(job, "finished", objective=value)
    return objective.worst(job) if value is not None and math.isnan(value) else value


def _attempt(job: Job, first: bool) -> bool:
    """Whether the job is now finished. A failure is reported and recorded, and stops no other."""
    path, label = job.folder / RECORD, " ".join(job.overrides)
    status = ranks.from_first(first and path.is_file() and json.loads(path.read_text())["status"])
    if status == "finished":
        print(f"Already finished: {label}")
        return True
    if first:
        _note(job, "unfinished")
    error = None
    try:
        processes.run(replace(job, resumed=bool(status)), isolated=True)
    except Exception as failure:
        message = message_for(failure) or repr(failure)
        print(f"FAILED: {label}\n{message}", file=sys.stderr, flush=True)
        error = message.splitlines()[-1] if "Traceback" in message else message
    if first:
        _note(job, "finished" if error is None else "failed", error=error)
    return error is None


def _note(job: Job, status: str, **more: Any) -> None:
    """Write the job's status to its folder, where the summary and a repeated sweep read it."""
    record = {"format": 1, "overrides": job.overrides, "status": status, "error": None}
    write_json(job.folder / RECORD, record | more)
