"""Whether a stored run has work left, and whether it would still be the same run."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pplightning.errors import InputError
from pplightning.registry import Spec
from pplightning.runs.job import Job, stored_config

# A change in any of these settings makes another run. Those in _SHOWING change only its report.
_DEFINING = ("model", "pretrain", "data", "seed", "checkpoint", "task", "input")
_SHOWING = ("report", "figures", "logger")
_MOST_READ = 4 << 30  # bytes; the files after these count by their names and sizes


def finished(job: Job) -> bool:
    """Whether the run came to its end, and the job asks for no other epochs or figures."""
    before, history = _stored_config(job), job.folder / "history.csv"
    if not (job.folder / "metrics.json").is_file() or "seconds" not in _stored_record(job):
        return False
    if any(before.get(key) != job.config.get(key) for key in _DEFINING):
        return False
    # A model without epochs is fitted at once, and fitting it again would replace it.
    if not history.is_file():
        return True
    epochs = len(history.read_text(encoding="utf-8").splitlines()) - 1
    same = all(before.get(key, job.config[key]) == job.config[key] for key in _SHOWING)
    return same and epochs == job.config["trainer"]["max_epochs"]


def require_same_run(job: Job, checksum: str | None) -> None:
    """Refuse to carry on with other settings, or with other data than the checkpoints saw."""
    if before := _stored_config(job):
        for key in _DEFINING:
            if before.get(key) != job.config.get(key):
                raise InputError(
                    f"{job.folder} holds a run with another {key}. Choose another folder."
                )
    changed = _stored_record(job).get("data_checksum", checksum) != checksum
    if changed and any(job.folder.rglob("*.ckpt")):
        raise InputError(
            f"The files of data.train={job.config['data']['train']} have changed since the run "
            "began, so it cannot be resumed. Put them back, or start a new run."
        )


def data_checksum(config: Spec) -> str | None:
    """A checksum of the names and contents of the user's training files, if the run has any."""
    given = config.get("data", {}).get("train")
    if not isinstance(given, str | list):
        return None
    digest, read = hashlib.sha256(), 0
    for root in map(Path, [given] if isinstance(given, str) else given):
        for path in _files(root):
            size = path.stat().st_size
            digest.update(os.fsencode(f"{path.relative_to(root).as_posix()}\0{size}\0"))
            if read < _MOST_READ and os.access(path, os.R_OK):
                read += size
                with path.open("rb") as file:
                    while block := file.read(1 << 20):
                        digest.update(block)
    return digest.hexdigest()


def _files(root: Path) -> Iterator[Path]:
    """The files below `root` in a fixed order, except hidden ones and those in runs' folders."""
    if root.is_file():
        yield root
    seen = set()
    for place, folders, names in os.walk(root, followlinks=True):
        real = Path(place).resolve()
        if real in seen or "run.json" in names or ".lock" in names:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(place, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _stored_config(job: Job) -> Spec:
    return stored_config(job.folder) if (job.folder / "config.yaml").is_file() else {}


def _stored_record(job: Job) -> dict[str, Any]:
    path = job.folder / "run.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
