"""Fetching a data set's files. torchvision's downloader has no timeout and cannot resume."""

import hashlib
import os
import sys
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from pplightning.errors import InputError

_TIMEOUT_SECONDS = 30


def data_root(given: str | os.PathLike[str] | None = None) -> Path:
    return Path(given or os.environ.get("PPLIGHTNING_DATA") or "~/.cache/pplightning").expanduser()


def damaged(path: Path, error: object) -> InputError:
    return InputError(f"{path} is damaged ({error}). Delete it, and it is fetched again.")


def downloading(folder: Path) -> FileLock:
    """A lock, so that one process downloads into `folder` while the others wait for it."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".download.lock")


@dataclass(frozen=True)
class Remote:
    """A file on one or more mirrors, with its checksum as `algorithm:digest`."""

    mirrors: Sequence[str]
    name: str
    checksum: str

    def fetch(self, folder: Path) -> Path:
        """The file in `folder`. One that is already there is used without the network."""
        path = folder / self.name
        if not path.is_file():
            with downloading(folder):
                if not path.is_file():
                    self._download(path)
        return path

    def _download(self, path: Path) -> None:
        """Try each mirror. A download that broke off is continued, also by a later call."""
        partial, failures = path.with_name(f"{path.name}.partial"), []
        for url in (mirror + self.name for mirror in self.mirrors):
            print(f"Downloading {url}", file=sys.stderr)
            try:
                if not (partial.is_file() and self._matches(partial)):
                    _append(url, partial)
                if not self._matches(partial):
                    partial.unlink()
                    raise OSError("wrong checksum")
            except (OSError, HTTPException) as error:
                failures.append(f"  {url}: {error}")
            else:
                partial.replace(path)
                return
        raise InputError(
            "\n".join([f"Could not download {self.name}:", *failures, f"Put that file at {path}"])
        )

    def _matches(self, path: Path) -> bool:
        algorithm, digest = self.checksum.split(":")
        with path.open("rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest() == digest


def _append(url: str, partial: Path) -> None:
    """Add what `partial` lacks, or start anew if the server only sends whole files."""
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

    # Asking for the last byte again keeps the range valid for a file that is already whole.
    start = max(0, partial.stat().st_size - 1) if partial.is_file() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        start *= response.status == HTTPStatus.PARTIAL_CONTENT
        total = None if response.length is None else start + response.length
        columns = *Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn()
        with partial.open("ab") as file, Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("", total=total, completed=file.truncate(start))
            while chunk := response.read(2**16):
                bar.advance(task, file.write(chunk))
        if response.length:
            raise OSError("the connection broke off")
