"""A sweep's jobs: their folders, and which of them still need doing."""

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

from pplightning.files import write_json
from pplightning.runs import cluster, processes
from pplightning.runs.job import Job

RECORD = "job.json"


def job_name(overrides: Iterable[str]) -> str:
    """A folder name that depends on a job's settings, and not on its place in the sweep."""
    settings = sorted(o for o in overrides if not o.lstrip("+").startswith(("hydra", "sweep=")))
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
