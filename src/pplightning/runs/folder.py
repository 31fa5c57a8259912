"""A run's folder: who may write in it, and the record of how it was made."""

import json
import re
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
from pplightning.runs import resuming
from pplightning.runs.job import SOURCES, Job

FORMAT = 1
_RECORDS = ("config.yaml", "run.json")
# The names of the results. A new run refuses a folder that has any of them.
_TABLES = (
    *("predictions", "history", "explain", "layers", "morph", "robustness", "latents", "events"),
    *("restored", "restore_whole", "restore_damaged"),
)
_RESULTS = (
    "checkpoints",
    *SOURCES,
    "figures",
    "metrics.json",
    "report.html",
    "samples.npz",
    *(f"{name}.csv" for name in _TABLES),
)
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
        checksum = resuming.data_checksum(job.config)
        if job.resumed:
            resuming.require_same_run(job, checksum)
            for leftover in folder.rglob(".*.partial"):  # of a killed process
                leftover.unlink()
        with _undone_if_refused(folder):
            yield _record(job, hardware, checksum)
    finally:
        lock.release()
        if [path.name for path in folder.glob("*")] == [".lock"]:
            (folder / ".lock").unlink()  # only now: Windows cannot remove a file that is held


@contextmanager
def _undone_if_refused(folder: Path) -> Iterator[None]:
    """A command that is refused before it has made anything leaves the records as they were."""

    def results() -> dict[Path, int]:
        tops = [folder / name for name in _RESULTS]
        files = (path for top in tops for path in (top, *top.rglob("*")) if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files}

    paths = [folder / name for name in _RECORDS]
    before = results()
    records = {path: path.read_text(encoding="utf-8") for path in paths if path.is_file()}
    try:
        yield
    except InputError:
        if results() == before:
            for path in paths:
                if path in records:
                    write_text(path, records[path])
                else:
                    path.unlink(missing_ok=True)
        raise


def _record(job: Job, hardware: dict[str, Any], checksum: str | None) -> dict[str, Any]:
    """Write config.yaml and run.json. A resumed run adds this attempt to its earlier record."""
    path = job.folder / "run.json"
    attempt = {
        "command": f"{job.program} {shell_words(*job.overrides)}".strip(),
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
        record.pop("seconds", None)  # which only a finished run has
    if checksum:
        record["data_checksum"] = checksum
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
    return shell_words(f"{key}={shown(path)}")


def shell_words(*words: str) -> str:
    """Words as this system's shell takes them. cmd.exe knows only double quotes."""
    if sys.platform != "win32":
        return shlex.join(words)
    escaped = (word.replace('"', '""') for word in words)
    return " ".join(w if re.fullmatch(r"[\w+=:./\\-]+", w) else f'"{w}"' for w in escaped)
