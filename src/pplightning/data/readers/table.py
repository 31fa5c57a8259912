"""Text files as one table. pandas parses many short files together, and a long one in blocks."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from pplightning.data.readers.header import Header, key, read_header
from pplightning.data.readers.numbers import (
    MISSING,
    BadCell,
    holds_numbers,
    is_number,
    read_numbers,
)
from pplightning.data.readers.options import Column, Options, listed, some
from pplightning.errors import InputError

MAX_TEXT_BYTES = 4_000_000_000
_HEAD_LINES, _BLOCK = 100, 4_000_000  # characters
_TOTALS = re.compile(r'(?:^|[,;|\t])[\s"]*((?:grand )?totals?|sum|average|mean)\b', re.IGNORECASE)


@dataclass
class Table:
    """Columns of numbers, or of objects where there is text, and where each row came from."""

    paths: list[Path]
    columns: dict[str, np.ndarray]
    file: np.ndarray
    line: np.ndarray  # rows whose lines do not follow each other had a blank line between them
    named: bool = True  # without a header, the columns are called column_1 and so on
    point: str | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.file)

    def find(self, column: Column) -> str | None:
        names = {key(name): name for name in self.columns}
        return names.get(key(column)) or (
            next(islice(self.columns, column - 1, None), None)
            if isinstance(column, int) and column > 0
            else None
        )

    def named_by(self, setting: str, value: object) -> list[str]:
        """The columns that a setting names, or by default the one of the setting's own name."""
        if value is None or value is False:
            return [name] if value is None and (name := self.find(setting)) else []
        for column in listed(value):
            if not self.find(column):
                self.refuse(
                    f"data.{setting} names {column!r}, which is not among {some([*self.columns])}."
                )
        return [str(self.find(column)) for column in listed(value)]

    def numbers(self, name: str) -> np.ndarray:
        try:
            return read_numbers(self.columns[name], self.point)
        except BadCell as error:
            self.refuse_cell(name, *error.args)

    def numeric(self, name: str) -> bool:
        return holds_numbers(self.columns[name])

    def text(self, name: str) -> np.ndarray:
        """A column as objects of `str`, with "" for an empty cell."""
        codes, distinct = pd.factorize(self.columns[name])
        cells = [f"{c:.15g}" if isinstance(c, float) else str(c) for c in distinct.tolist()]
        tidy = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
        return np.array([*tidy, ""], object)[codes]

    def reorder(self, order: np.ndarray) -> None:
        self.file, self.line = self.file[order], self.line[order]
        for name, cells in self.columns.items():
            self.columns[name] = cells[order]

    def refuse(self, problem: str, row: int = 0) -> NoReturn:
        raise InputError(f"{self.paths[self.file[row]]}: {problem}")

    def refuse_cell(self, name: str, row: int, problem: str) -> NoReturn:
        cell = "" if pd.isna(cell := self.columns[name][row]) else str(cell)
        self.refuse(f"line {self.line[row]}, column {name!r}: {cell!r} {problem}.", row)


def read_table(paths: list[Path], options: Options) -> Table:
    """The rows of all the files. Columns of the same name are one, whatever their order."""
    size = sum(map(_most_lines, paths))
    table = Table(paths, {}, np.empty(size, np.int32), np.empty(size, np.int32))
    words = {"id", "label", *map(key, [*listed(options.id), options.label])}
    skipped: list[str] = []
    end = 0
    for header, lines, files, numbers in _batches(paths, skipped):
        start, end = end, end + len(lines)
        table.file[start:end], table.line[start:end] = files, numbers
        table.named, table.point = bool(header.names), table.point or header.point
        for name, cells in _parsed(table, start, header, lines, words):
            name = table.find(name) or name if start and name not in table.columns else name
            if name not in table.columns:
                # Memory that is not written to costs nothing.
                table.columns[name] = np.empty(size, cells.dtype)
                _put(table, name, slice(0, start), np.full(start, np.nan))
            _put(table, name, slice(start, end), cells)
        here = {key(name) for name in _names(header, lines)}
        for name in [name for name in table.columns if key(name) not in here]:
            _put(table, name, slice(start, end), np.full(end - start, np.nan))
    if not end:
        raise InputError(f"{some(paths, 3)}: there are no rows of numbers.")
    table.file, table.line = table.file[:end], table.line[:end]
    table.columns = {name: cells[:end] for name, cells in table.columns.items()}
    if skipped:
        table.notes.append(f"Left out lines that are not rows of data: {some(skipped, 3)}.")
    if empty := [
        paths[i].name for i in np.flatnonzero(np.bincount(table.file, None, len(paths)) == 0)
    ]:
        table.notes.append(f"Left out, since they have no rows of numbers: {some(empty)}.")
    return table


def _put(table: Table, name: str, rows: slice, cells: np.ndarray) -> None:
    if len(cells):
        column = table.columns[name]
        if (kind := np.result_type(column, cells)) != column.dtype:
            table.columns[name] = np.empty(len(column), kind)
            table.columns[name][: rows.start] = column[: rows.start]
        table.columns[name][rows] = cells


def _most_lines(path: Path) -> int:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of 4 GB for text. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            return sum(block.count("\n") for block in iter(lambda: file.read(_BLOCK), "")) + 1
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _batches(
    paths: list[Path], skipped: list[str]
) -> Iterator[tuple[Header, list[str], np.ndarray, np.ndarray]]:
    """Rows under one header, with the file and the line of each."""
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
    """A file's rows with their line numbers. Lines in words are added to `skipped`."""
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
    """Whether the line under the header is a second one, such as `s,m/s2,m/s2`."""
    first, *below = ([cell.strip(' "\n') for cell in x.split(header.delimiter)] for x in lines[:2])
    pairs = zip(first, below[0] if below else [], strict=False)
    units = any(is_number(value) and cell.casefold() not in MISSING for cell, value in pairs)
    return (units or set(first) == {"-"}) and not any(map(is_number, first))


def _records(lines: list[str], numbers: np.ndarray, delimiter: str) -> tuple[list[str], np.ndarray]:
    """Join the lines of a cell in quotes that has a line break in it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    ends = [reader.line_num for _ in reader]
    starts = [0, *ends[:-1]]
    joined = ["".join(lines[a:b]) for a, b in zip(starts, ends, strict=True)]
    return joined, numbers[starts]


def _names(header: Header, lines: list[str]) -> list[str]:
    if header.names:
        return [name for name in header.names if name and not name.startswith("Unnamed: ")]
    return [f"column_{place + 1}" for place in range(_width(header, lines))]


def _width(header: Header, lines: list[str]) -> int:
    return max(header.width, max(line.count(header.delimiter) for line in lines) + 1)


def _parsed(
    table: Table, start: int, header: Header, lines: list[str], words: set[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each column of a batch. Those in `words` stay text, so that a label 007 is not 7."""
    width, wanted = _width(header, lines), _names(header, lines)
    names = [*header.names, *[""] * (width - len(header.names))] if header.names else wanted
    text = {p for p, name in enumerate(names) if key(name) in words or str(p + 1) in words}
    missing = [*MISSING, "NA", "N/A", "NaN", "NULL"]
    try:
        frame = pd.read_csv(
            io.StringIO("".join(lines)),
            sep=header.delimiter,
            decimal=header.point or ("," if header.separator == ";" else "."),
            names=range(width),
            dtype=dict.fromkeys(text, object),
            na_values={place: [""] if place in text else missing for place in range(width)},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except ValueError as error:
        table.refuse(f"cannot be read as a table: {error}", start)
    if len(frame) != len(lines):
        table.refuse('a quotation mark (") is opened and not closed.', start)
    for place, name in enumerate(names):
        cells = frame[place].to_numpy(float if frame[place].dtype == np.uint64 else None)
        if name in wanted:
            if place not in text and frame[place].dtype in (bool, object):  # True and False
                cells = frame[place].astype(str).to_numpy(object)
            yield name, cells
        elif place and not name and (filled := pd.notna(cells)).any():
            row = start + int(filled.argmax())
            if place < len(header.names):
                table.refuse(f"column {place + 1} has values but no name.", row)
            table.refuse(f"line {table.line[row]} has more cells than the header.", row)
        elif not place and not start:
            table.notes.append("Left out the first column, which has no name: it numbers the rows.")
