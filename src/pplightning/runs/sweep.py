"""A sweep's jobs: their folders, and which of them still need doing."""

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

import yaml

from pplightning.errors import InputError
from pplightning.files import write_json
from pplightning.runs import cluster, processes
from pplightning.runs.job import Job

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
    grids = [grid.split() for grid in yaml.safe_load(path.read_text(encoding="utf-8"))]
    return [["-m", *(o for o in grid if o.partition("=")[0] not in keys), *given] for grid in grids]


def job_name(overrides: Iterable[str]) -> str:
    """A folder name that depends on a job's settings, and not on its place in the sweep."""
    settings = sorted(o for o in overrides if not o.lstrip("+").startswith("hydra"))
    pairs = (setting.partition("=") for setting in settings)
    readable = "_".join(f"{key.split('.')[-1]}-{Path(value).name}" for key, _, value in pairs)
    checksum = crc32("\n".join(settings).encode())
    return f"{re.sub(r'[^A-Za-z0-9._-]', '', readable)[:100]}_{checksum:08x}".lstrip("._")


def run_job(job: Job) -> None:
    """Do what is left of one job. A failure is reported and recorded, and the sweep goes on."""
    path, label = job.folder / RECORD, " ".join(job.overrides)
    if path.is_file() and json.loads(path.read_text())["status"] == "finished":
        print(f"Already finished: {label}")
        return

    def note(status: str, error: str | None = None) -> None:
        if first:
            record: dict[str, Any] = {"format": 1, "overrides": job.overrides, "status": status}
            write_json(path, record | {"error": error})

    first = cluster.rank() == 0
    job = replace(job, resumed=path.is_file())
    note("unfinished")
    try:
        processes.run(job, isolated=True)
    except Exception as error:
        message = processes.explain(error) or repr(error)
        print(f"FAILED: {label}\n{message}", file=sys.stderr, flush=True)
        note("failed", message.splitlines()[-1] if "Traceback" in message else message)
    else:
        note("finished")
