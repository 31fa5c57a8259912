"""Finding the files that a user points at."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pplightning.data.readers.options import listed, some
from pplightning.errors import InputError

Paths = str | Path | Sequence[str | Path]

FORMATS = {
    "images": ".png .jpg .jpeg .jfif .jpe .bmp .gif .tif .tiff .webp .avif .heic .heif .jp2 "
    ".pgm .ppm .pbm .pnm .tga",
    "tables": ".csv .tsv .txt .log .dat",
    "archives": ".ts",
    "arrays": ".npy .npz",
}
FORMAT_OF = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes.split()}
# Files with these suffixes count as data only if there is no other: beside a CSV, they are notes.
_PROSE = (".txt", ".log", ".dat")
_HIDDEN = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
# The names of splits, such as train, Coffee_TEST or validation_set.
_SPLIT = re.compile(r"(?:.*[-_ .])?(train|test|val)(?:ing|id|idation)?(?:[-_ ]?(?:set|data))?")


@dataclass
class Listing:
    """Files of one format. `source` is what the user gave, for messages.

    `names` are short paths that tell the files apart. `levels` has each file's folders, from the
    top, and then its name without the suffix. `notes` say what was left out.
    """

    source: str
    format: str
    paths: list[Path]
    names: list[str]
    levels: list[tuple[str, ...]]
    notes: list[str] = field(default_factory=list)


def existing(path: str | Path) -> Path:
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise InputError(f"There is no file or folder at {found}.")
    return found


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """What is in a folder and not hidden, sorted so that 2.png comes before 10.png."""

    def natural(entry: os.DirEntry[str]) -> tuple[list[str | int], str]:
        runs = re.split(r"([0-9]+)", entry.name.casefold())
        return [int(run) if i % 2 else run for i, run in enumerate(runs)], entry.name

    try:
        return sorted(
            (e for e in os.scandir(folder) if not e.name.startswith(_HIDDEN)), key=natural
        )
    except OSError as error:
        raise InputError(f"Cannot open {folder}: {error.strerror}.") from None


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file below a folder, and every empty folder. Links are followed, but not in circles."""
    if (real := folder.resolve()) not in above:
        if not (entries := _entries(folder)) and above:
            yield folder
        for entry in entries:
            path = folder / entry.name
            yield from _walk(path, (*above, real)) if entry.is_dir() else [path]


def splits(paths: Paths) -> dict[str, Path]:
    """If a folder holds only `train`, `test` and `val` folders or files, those by name; else {}."""
    if len(given := listed(paths)) != 1 or not (folder := existing(given[0])).is_dir():
        return {}
    entries = [Path(entry) for entry in _entries(folder)]
    entries = [e for e in entries if e.is_dir() or e.suffix.lower() in FORMAT_OF]
    folders = [entry for entry in entries if entry.is_dir()]
    found: dict[str, Path] = {}
    # The UCR archive gives each split in several formats. Sorted by suffix, .ts comes before .tsv
    # and .txt, and the first is kept.
    for entry in folders or sorted(entries, key=lambda entry: entry.suffix):
        if match := _SPLIT.fullmatch((entry.name if folders else entry.stem).lower()):
            if found.setdefault(match[1], entry).stem != entry.stem:
                return {}
        elif folders or entry.suffix.lower() not in _PROSE:
            return splits(entry) if len(folders) == 1 else {}
    return found if "train" in found else {}


def scored_split(parts: dict[str, Path]) -> Path | None:
    """Of a folder's `splits`, the one to score a model on: `test`, or else `val`."""
    return parts.get("test") or parts.get("val")


def find(paths: Paths, formats: Sequence[str] = tuple(FORMATS)) -> Listing:
    """The files of the commonest of `formats` in and below `paths`. The others are noted."""
    if not (given := list(dict.fromkeys(existing(path) for path in listed(paths)))):
        raise InputError("The list of files is empty.")
    source = some(given, 3)
    roots = [Path(os.path.normpath(path.absolute())) for path in given]
    base = len(Path(os.path.commonpath([r if r.is_dir() else r.parent for r in roots])).parts)
    # By format and then by file: the file's name and levels, as a Listing holds them.
    found: dict[str | None, dict[Path, tuple[str, tuple[str, ...]]]] = defaultdict(dict)
    for path, root in zip(given, roots, strict=True):
        below = {
            file: file.parts[len(path.parts) :]
            for file in (_walk(path) if path.is_dir() else [path])
        }
        nested = any(len(parts) > 1 for parts in below.values())
        for file, parts in below.items():
            name = root.parts[base:] + parts
            levels = (*(parts if nested else name)[:-1], file.stem)
            found[FORMAT_OF.get(file.suffix.lower())][file] = ("/".join(name), levels)

    named = set(given)

    def data(kind: str) -> list[Path]:
        return [f for f in found[kind] if f.suffix.lower() not in _PROSE or f in named]

    kind = max(formats, key=lambda kind: (len(data(kind)), len(found[kind])))
    kept = {file: found[kind][file] for file in data(kind) or found[kind]}
    others = {
        f: name for files in found.values() for f, (name, _) in files.items() if f not in kept
    }
    suffixes = ", ".join(" ".join(FORMATS[name] for name in formats).split())
    if not kept:
        what = "images" if "tables" not in formats else "sequences"
        what = "images or sequences" if len(formats) == len(FORMATS) else what
        held = f" It has {some(list(others.values()), 3)}." if others and given[0].is_dir() else ""
        raise InputError(f"{source} holds no {what} ({suffixes}).{held}")
    for file in given:
        if file in others:
            raise InputError(f"{file} is not of the same format as {next(iter(kept))}.")
    names, depths = zip(*kept.values(), strict=True)
    listing = Listing(source, kind, list(kept), list(names), list(depths))
    if others:
        left = some(list(others.values()))
        listing.notes.append(f"Left out, since they are not {kind} like the rest: {left}.")
    return listing
