"""Fetching a data set's files."""

import hashlib
import os
import shutil
import sys
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from pplightning.errors import InputError
from pplightning.files import replacing

_TIMEOUT_SECONDS = 30


def data_root(given: str | os.PathLike[str] | None = None) -> Path:
    return Path(given or os.environ.get("PPLIGHTNING_DATA") or "~/.cache/pplightning").expanduser()


def damaged(path: Path, error: object) -> InputError:
    return InputError(f"{path} is damaged ({error}). Delete it, and it is fetched again.")


@dataclass(frozen=True)
class Remote:
    """A file on one or more mirrors, with its checksum as `algorithm:digest`."""

    mirrors: Sequence[str]
    name: str
    checksum: str

    def fetch(self, folder: Path) -> Path:
        """The file in `folder`. One that is already there is used without the network."""
        path = folder / self.name
        if path.is_file():
            return path
        algorithm, digest = self.checksum.split(":")
        failures = []
        for url in (mirror + self.name for mirror in self.mirrors):
            print(f"Downloading {url}", file=sys.stderr)
            try:
                with (
                    urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
                    replacing(path) as file,
                ):
                    shutil.copyfileobj(response, file)
                    file.flush()
                    with Path(file.name).open("rb") as written:
                        if hashlib.file_digest(written, algorithm).hexdigest() != digest:
                            raise OSError("wrong checksum")
            except (OSError, HTTPException) as error:
                failures.append(f"  {url}: {error}")
            else:
                return path
        raise InputError(
            "\n".join([f"Could not download {self.name}:", *failures, f"Put that file at {path}"])
        )
