"""Finding the files that a user points at, and the labels in their names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pplightning.data.readers.options import Options, listed, some
from pplightning.errors import InputError

Paths = str | Path | Sequence[str | Path]

FORMATS = {
    "images": ".png .jpg .jpeg .jfif .jpe .bmp .gif .tif .tiff .webp .avif .heic .heif .jp2 "
    ".pgm .ppm .pbm .pnm .tga",
    "tables": ".csv .tsv .txt .log .dat",
    "archives": ".ts",
    "arrays": ".npy .npz",
}
_FORMAT_OF = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes.split()}
_PROSE = (".txt", ".log", ".dat")  # beside other data, these are not data
_HIDDEN = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
_SPLIT = re.compile(r"(?:.*[-_ .])?(train|test|val)(?:ing|id|idation)?(?:[-_ ]?(?:set|data))?")
_NUMBERED = re.compile(r"[-_ ]*\(?\d+\)?$")


@dataclass
class Listing:
    """Files of one format. `names` tell them apart, and `levels` are their folders and stem."""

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
    """What is in a folder and not hidden, with 2 before 10."""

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
    """The `train`, `test` and `val` folders or files that a folder consists of, if it does."""
    if len(given := listed(paths)) != 1 or not (folder := existing(given[0])).is_dir():
        return {}
    entries = [Path(entry) for entry in _entries(folder)]
    entries = [e for e in entries if e.is_dir() or e.suffix.lower() in _FORMAT_OF]
    folders = [entry for entry in entries if entry.is_dir()]
    found: dict[str, Path] = {}
    # The archives give each split in several formats, of which .ts comes first here.
    for entry in folders or sorted(entries, key=lambda entry: entry.suffix):
        if match := _SPLIT.fullmatch((entry.name if folders else entry.stem).lower()):
            if found.setdefault(match[1], entry).stem != entry.stem:
                return {}
        elif folders or entry.suffix.lower() not in _PROSE:
            return splits(entry) if len(folders) == 1 else {}
    return found if "train" in found else {}


def find(paths: Paths, formats: Sequence[str] = tuple(FORMATS)) -> Listing:
    """The files of the commonest of `formats` in and below `paths`. The others are noted."""
    if not (given := list(dict.fromkeys(existing(path) for path in listed(paths)))):
        raise InputError("The list of files is empty.")
    source = some(given, 3)
    roots = [Path(os.path.normpath(path.absolute())) for path in given]
    base = len(Path(os.path.commonpath([r if r.is_dir() else r.parent for r in roots])).parts)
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
            found[_FORMAT_OF.get(file.suffix.lower())][file] = ("/".join(name), levels)

    def data(kind: str) -> list[Path]:
        return [f for f in found[kind] if f.suffix.lower() not in _PROSE or f in given]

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


def labels_in_names(listing: Listing, options: Options, many: bool = False) -> list[str] | None:
    """Each file's class, from its folder or else its name. It is "" for a file beside the folders.

    `many` says that the files hold several takes each, as a file a class does.
    """
    if options.label is False:
        return None
    levels, parent = listing.levels, None
    if options.level is not None:
        if not 0 < options.level <= min(map(len, levels)):
            raise InputError(f"data.label={options.label} is deeper than {listing.names[0]}.")
        if options.level < max(map(len, levels)):
            return _tidy([level[options.level - 1] for level in levels])
        return _by_name([level[-1] for level in levels], plain=True)
    while min(map(len, levels)) > 1 and len({level[0] for level in levels}) == 1:
        parent, levels = levels[0][0], [level[1:] for level in levels]
    stems, images = [level[-1] for level in levels], listing.format == "images"
    dotted = all("." in stem for stem in stems)
    if max(map(len, levels)) == 1:
        plain = many or (options.labelled and parent is None)
        named = _by_name(stems, plain, many) if dotted or not images else None
        if images and named and not 1 < len(set(named)) < len(named):
            named = None
        if parent is not None and len(set(named or ())) < 2:
            return _tidy([parent] * len(stems))
        return named
    folders = [level[0] if len(level) > 1 else "" for level in levels]
    if not options.labelled:
        return _tidy(folders) if all(folders) else None
    inner = _by_name(stems, many) if dotted or many else None
    inner = [level[1] for level in levels] if min(map(len, levels)) > 2 else inner
    # As in person/class/take: the same names come again in each folder.
    if inner and 1 < len(set(inner)) < len(set(zip(folders, inner, strict=True))):
        depth = len(listing.levels[0]) - len(levels[0])
        raise InputError(
            f"In {listing.source}, the class of {listing.names[0]} could be {folders[0]!r} or "
            f"{inner[0]!r}. Choose with data.label=/{depth + 1} or data.label=/{depth + 2}."
        )
    return _tidy(folders)


def _by_name(stems: list[str], plain: bool, many: bool = False) -> list[str] | None:
    """`circle.anything` and `circle_01` are of the class circle. If `plain`, so is `circle`."""
    heads = [stem.partition(".")[0] for stem in stems]
    if all("." in stem for stem in stems):
        return _tidy(heads)
    bases = [_NUMBERED.sub("", head) for head in heads]
    numbered = [base != head for base, head in zip(bases, heads, strict=True)]
    if all(bases) and len(set(bases)) > 1 and (all(numbered) or (any(numbered) and not many)):
        return _tidy(bases)
    return _tidy(heads) if plain and (many or not any(numbered)) else None


def _tidy(labels: list[str]) -> list[str]:
    """macOS spells an accent in a file's name as a letter of its own."""
    return [unicodedata.normalize("NFC", label) for label in labels]
