"""A run's folder: who may write in it, and the record of how it was made."""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from pplightning.errors import InputError
from pplightning.files import write_json, write_text
from pplightning.runs.job import SOURCES, Job

FORMAT = 1
_RECORDS = ("config.yaml", "run.json")
_TABLES = ("predictions", "history", "explain", "morph", "restored", "robustness")
_RESULTS = (
    "checkpoints",
    *SOURCES,
    "figures",
    "metrics.json",
    "report.html",
    *(f"{name}.csv" for name in _TABLES),
)
_DEFINING = ("model", "pretrain", "data", "seed", "checkpoint", "task", "input")
_LIBRARIES = ("pplightning", "torch", "lightning", "hydra-core", "torchmetrics", "numpy", "wandb")


@contextmanager
def claimed(job: Job, hardware: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Hold the folder for this job alone, record the job in it, and yield that record."""
    folder = job.folder
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is running in {folder}.") from None
    try:
        if not job.resumed and any((folder / name).exists() for name in _RECORDS + _RESULTS):
            hint = f", or continue it with resume={folder}" if job.kind == "train" else ""
            raise InputError(f"{folder} already holds a run. Choose another folder{hint}")
        if job.resumed and (folder / "config.yaml").is_file():
            before = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))
            for key in _DEFINING:
                if before.get(key) != job.config.get(key):
                    raise InputError(
                        f"{folder} holds a run with another {key}. Choose another folder."
                    )
        for leftover in folder.rglob(".*.partial") if job.resumed else ():  # of a killed process
            leftover.unlink()
        try:
            yield _record(job, hardware)
        except InputError:
            # A command that was refused has made nothing, and may be put right and run again.
            if not job.resumed and not any((folder / name).exists() for name in _RESULTS):
                for name in (*_RECORDS, ".lock"):
                    (folder / name).unlink(missing_ok=True)
            raise
    finally:
        lock.release()


def _record(job: Job, hardware: dict[str, Any]) -> dict[str, Any]:
    path = job.folder / "run.json"
    attempt = {
        "command": f"{job.program} {shlex.join(job.overrides)}".strip(),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": sys.version.split()[0]}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "git_commit": _git_commit(),
        "hardware": hardware,
    }
    record: dict[str, Any] = {"format": FORMAT, **attempt}
    if job.resumed and path.is_file():
        record = json.loads(path.read_text(encoding="utf-8"))
        record.setdefault("resumed", []).append(attempt)
    config = yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True)
    write_text(job.folder / "config.yaml", config)
    write_json(path, record)
    return record


def _git_commit() -> str | None:
    """The commit of the checkout that holds the package, or else of the working directory."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    for place in (Path(__file__).parent, Path.cwd()):
        try:
            found = subprocess.run(command, cwd=place, capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return found.stdout.strip()
    return None


def shown(path: Path) -> str:
    """A path as short as it can be typed from the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def argument(key: str, path: Path) -> str:
    """`key=path`, quoted for the shell where it needs that."""
    return shlex.quote(f"{key}={shown(path)}")
