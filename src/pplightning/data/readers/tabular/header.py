"""What the first lines of a table show: its separator, its header and its decimal mark."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pplightning.data.readers.tabular.numbers import MISSING, decimal_mark, is_number
from pplightning.errors import InputError

_MONITOR = re.compile(r"^\d\d:\d\d:\d\d\.\d+ -> ?")  # the time that Arduino's monitor adds
_PAIR = re.compile(r"\b([^\W\d]\w*) ?[:=] *(?=[+-]?\.?\d|nan)")  # x:1.5, for Arduino's plotter


def key(name: object) -> str:
    """A column's name in a form that ignores letter case and extra spaces, for comparing."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


@dataclass(frozen=True)
class Header:
    """How a table is laid out. Its rows start after `skipped` lines.

    `line` is the text of the row of `names`, and a table without that row has neither. `width` is
    the usual number of cells in a row, and `point` is the decimal mark, if any number shows it.
    """

    separator: str
    names: tuple[str, ...]
    width: int
    line: str = ""
    point: str | None = None
    skipped: int = 0
    noise: re.Pattern[str] | None = None  # what to take out of every line

    def tidy(self, lines: list[str]) -> list[str]:
        """The lines without their `noise`, and with `delimiter` between the cells."""
        if self.noise is not None:
            lines = [self.noise.sub("", line) for line in lines]
        return ["\t".join(x.split()) + "\n" for x in lines] if self.separator == " " else lines

    @property
    def delimiter(self) -> str:
        """The separator after `tidy`, which turns each run of spaces into a tab."""
        return self.separator.replace(" ", "\t")

    @cached_property
    def no_row(self) -> re.Pattern[str]:
        """Matches the lines that are no data: blanks, comments, a repeated header, or a message."""
        mark = re.escape(self.delimiter)
        kinds = [rf"[\s{mark}]*$", "#+ "]
        if self.line:
            kinds.append("\ufeff?" + re.escape(self.tidy([self.line])[0].strip()) + r"\s*$")
        if self.width > 1:
            # Only empty cells in quotes; a single cell; or a sentence followed by empty cells.
            kinds += [rf'[\s{mark}"]*$', rf"[^{mark}]*$", rf"[^{mark}]*[a-z] \w[^{mark}]*{mark}*$"]
        if self.separator == " " or self.width == 1:
            # A message that starts with a word and has no digit, such as "Ready!".
            kinds.append(r"[^\W\d]{4,}[\s.:!]\D*$")
        return re.compile("|".join(kinds))


def read_header(lines: list[str], last: Header | None = None) -> Header | None:
    """The layout that a file's first lines show, or None if they have no rows of numbers.

    `last` is the previous file's. The files of a folder are usually alike, so it is tried first.
    """
    if last is not None and last.line in lines:
        skipped = lines.index(last.line) + 1
        return last if skipped == last.skipped else replace(last, skipped=skipped)
    if last is not None and not last.names and not last.skipped and lines:
        cells = last.tidy(lines[:1])[0].strip().split(last.delimiter)
        if len(cells) == last.width and all(map(is_number, cells)):
            return last

    # Take out what Arduino's serial monitor and plotter add to each line.
    noise = [_MONITOR.pattern] if any(map(_MONITOR.match, lines)) else []
    lines = [_MONITOR.sub("", line) for line in lines]
    filled = [line for line in lines if line.strip()]
    paired = [line for line in filled if len(_PAIR.findall(line)) > 1]
    if paired := paired if len(paired) > len(filled) / 2 else []:
        noise.append(_PAIR.pattern)
    bare = [_PAIR.sub("", line) for line in lines] if paired else lines
    # The separator is the one that parts the last lines into the most numbers.
    separators = [mark for mark in "\t;|," if sum(mark in x for x in filled) > len(filled) / 3]
    tables = {mark: _cells(bare, mark) for mark in separators or ", "}
    separator = max(tables, key=lambda mark: sum(map(_numbers, tables[mark][-20:])))
    rows = tables[separator]
    if not (data := [place for place, row in enumerate(rows) if _numbers(row)]):
        return None
    # The later rows show how many cells a row has, and how many of them are usually numbers.
    width = int(np.median([len(rows[place]) for place in data[len(data) // 2 :]]))
    usual = np.median([_numbers(rows[place]) for place in data[len(data) // 2 :][:10]])
    pattern = re.compile("|".join(noise)) if noise else None

    at, line = _header_row(rows, width, usual), ""
    if at is not None and not paired:
        names, line = tuple(" ".join(name.split()) for name in rows[at]), lines[at]
        # `no_row` passes this line through `tidy`, which expects the monitor's time before it.
        line = line if pattern is None else "00:00:00.0 -> " + line
        skipped = at + 1
    else:
        names = tuple(_PAIR.findall(paired[-1])) if paired else ()
        whole = (
            p for p in data if len(rows[p]) >= min(width, 13) and _numbers(rows[p]) > usual / 2
        )
        skipped = next(whole, data[0])
    # Under a single name, 1,5 could be two cells or one and a half.
    lone = at is None and skipped and re.fullmatch(r"[^\W\d]\w*", lines[skipped - 1].strip())
    if lone and all(re.fullmatch(r"(-?\d+(,\d+)?)?", x.strip()) for x in lines[skipped:]):
        raise InputError("it could have two columns, or one with decimal commas. Name each column.")
    counts = Counter(map(key, names))
    for name in names:
        if name and counts[key(name)] > 1:
            raise InputError(f"two columns are called {name!r}.")
    point = decimal_mark(cell for row in rows[skipped:] for cell in row[:50])
    return Header(separator, names, len(names) or width, line, point, skipped, pattern)


def _cells(lines: Iterable[str], separator: str) -> list[list[str]]:
    if separator == " ":
        return [line.split() for line in lines]
    rows = (next(csv.reader([x], delimiter=separator, skipinitialspace=True), []) for x in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _numbers(row: list[str]) -> int:
    """How many of a row's first cells are numbers."""
    return sum(map(is_number, row[:50]))


def _header_row(rows: list[list[str]], width: int, usual: float) -> int | None:
    """The place of the row of names: the fullest row of words above the rows of numbers.

    A row of data has `width` cells, of which `usual` are numbers.
    """
    scores = {}
    for place, row in enumerate(rows):
        filled = [cell for cell in row if cell.casefold() not in MISSING]
        # A row that has `id` or `label`, or that numbers the columns, is plainly the header.
        plain = len(filled) > 1 and ({"id", "label"} & set(map(key, row)) or _heads(rows[place:]))
        if plain and (len(row) >= width or not _numbers(row)):
            return place
        if _numbers(row) >= usual and len(row) >= width:
            if sum(_numbers(later) >= usual for later in rows[place : place + 3]) > 2:
                break
        elif not _numbers(row) and len(filled) >= min(max(2, usual / 2), width):
            scores[place] = (len(row) == width, len(filled), place if width == 1 else -place)
    best = max(scores, key=scores.__getitem__, default=None)
    # A sentence with a comma in it is not a header, and neither is a last row of words.
    if best is None or len(rows[best]) < min(width, usual) - 1:
        return None
    return best if any(map(_numbers, rows[best + 1 :])) else None


def _heads(rows: list[list[str]]) -> bool:
    """Whether the first row numbers the columns, as `0,1,2` or `class,400,402,…` does."""
    first, second = (
        np.array([cell for cell in row[:50] if re.fullmatch(r"\d+(\.\d+)?", cell)], float)
        for row in [*rows[:2], []][:2]
    )
    if len(first) < 5:
        return len(first) > 1 and rows[0][-len(first) :] == list(map(str, range(len(first))))
    even = [len(n) > 4 and np.ptp(np.diff(n)) < 1e-6 < n[1] - n[0] for n in (first, second)]
    return even == [True, False]
