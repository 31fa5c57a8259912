"""Which lines of text files are rows of data, handed on in batches of a bounded size."""

import csv
import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np

from pplightning.data.readers.tabular.header import Header, read_header
from pplightning.data.readers.tabular.numbers import (
    MISSING,
    is_number,
)
from pplightning.errors import InputError

MAX_TEXT_BYTES = 4_000_000_000
_HEAD_LINES = 100  # the lines from which the header is told
_BLOCK = 4_000_000  # the characters that are read and parsed at a time
_TOTALS = re.compile(r'(?:^|[,;|\t])[\s"]*((?:grand )?totals?|sum|average|mean)\b', re.IGNORECASE)


def most_lines(path: Path) -> int:
    """An upper bound on a file's lines, so that the columns can be allocated once."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of 4 GB for text. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            return sum(block.count("\n") for block in iter(lambda: file.read(_BLOCK), "")) + 1
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def batches(
    paths: list[Path], skipped: list[str]
) -> Iterator[tuple[Header, list[str], np.ndarray, np.ndarray]]:
    """Runs of rows that share a header, each as (header, lines, file numbers, line numbers).

    Lines that are left out, though they have words in them, are added to `skipped`.
    """
    blocks: list[tuple[int, list[str], np.ndarray]] = []
    last, size = None, 0

    def batch() -> tuple[Header, list[str], np.ndarray, np.ndarray]:
        assert last is not None
        files, lines, numbers = zip(*blocks, strict=True)
        rows = [line for block in lines for line in block]
        return last, rows, np.repeat(files, list(map(len, lines))), np.concatenate(numbers)

    for place, path in enumerate(paths):
        try:
            for header, lines, numbers in _blocks(path, last, skipped):
                like = last and (last.separator, last.names) == (header.separator, header.names)
                if blocks and (not like or size > _BLOCK):
                    yield batch()
                    blocks, size = [], 0
                blocks.append((place, lines, numbers))
                last, size = header, size + len(lines) * len(lines[0])
        except (InputError, csv.Error) as error:
            raise InputError(f"{path}: {error}") from None
    if blocks:
        yield batch()


def _blocks(
    path: Path, last: Header | None, skipped: list[str]
) -> Iterator[tuple[Header, list[str], np.ndarray]]:
    """One file's rows a block at a time, each as (header, lines, line numbers)."""
    with path.open(encoding="utf-8-sig") as file:
        lines = file.readlines(_BLOCK)
        if (header := read_header(lines[:_HEAD_LINES], last)) is None:
            return
        above = enumerate(lines[: header.skipped - bool(header.line)], 1)
        skipped += [_quoted(line, path, number) for number, line in above if re.search(r"\w", line)]
        first, lines = header.skipped + 1, lines[header.skipped :]
        while lines:
            following = file.readlines(_BLOCK)
            numbers, count = np.arange(first, first + len(lines)), len(lines)
            lines = header.tidy(lines)
            if '"' in (text := "".join(lines)):
                lines, numbers = _records(lines, numbers, header.delimiter)
            rows = np.fromiter((m is None for m in map(header.no_row.match, lines)), bool)
            if first == header.skipped + 1 and header.line:
                rows[0] &= not _units(lines, header)
            # A spreadsheet may end with rows of totals. A label such as "sum" would occur again.
            for place in range(max(0, len(lines) - 5), 0 if following else len(lines)):
                if (word := _TOTALS.search(lines[place])) and text.count(word[1]) == 1:
                    rows[place] = False
            if not following and _cut_short(lines, header):
                rows[-1] = False
            for place in np.flatnonzero(~rows).tolist():
                if re.search(r"\w", lines[place]) and lines[place].strip() not in header.line:
                    skipped.append(_quoted(lines[place], path, numbers[place]))
            if rows.any():
                lines[-1] = lines[-1].rstrip("\n") + "\n"
                yield header, list(compress(lines, rows.tolist())), numbers[rows]
            first, lines = first + count, following


def _cut_short(lines: list[str], header: Header) -> bool:
    """Whether the logger was stopped in the middle of the last line."""
    *above, last = (line.count(header.delimiter) for line in lines[-10:])
    return not lines[-1].endswith("\n") and len(above) == 9 and last < min(above) == max(above)


def _quoted(line: str, path: Path, number: int) -> str:
    return f"{line.strip()[:40]!r} ({path.name}:{number})"


def _units(lines: list[str], header: Header) -> bool:
    """Whether the line under the header gives the columns' units, such as `s,m/s2,m/s2`."""
    first, *below = ([cell.strip(' "\n') for cell in x.split(header.delimiter)] for x in lines[:2])
    pairs = zip(first, below[0] if below else [], strict=False)
    units = any(is_number(value) and cell.casefold() not in MISSING for cell, value in pairs)
    return (units or set(first) - {""} == {"-"}) and not any(map(is_number, first))


def _records(lines: list[str], numbers: np.ndarray, delimiter: str) -> tuple[list[str], np.ndarray]:
    """Join the lines of a cell in quotes that has a line break in it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    ends = [reader.line_num for _ in reader]
    starts = [0, *ends[:-1]]
    joined = ["".join(lines[a:b]) for a, b in zip(starts, ends, strict=True)]
    return joined, numbers[starts]
