"""Text files as one `Table`. pandas parses many short files at once, and a long one in blocks."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Options, listed, some
from pplightning.data.readers.tabular.header import Header, key
from pplightning.data.readers.tabular.lines import batches, most_lines
from pplightning.data.readers.tabular.numbers import (
    MISSING,
    is_text,
)
from pplightning.data.readers.tabular.table import Table
from pplightning.errors import InputError

_TIME = re.compile(r"\d:\d\d|\d{4}-\d\d")


def read_table(paths: list[Path], options: Options) -> Table:
    """The rows of all the files. Columns of the same name are one, whatever their order."""
    size = sum(map(most_lines, paths))
    table = Table(paths, {}, np.empty(size, np.int32), np.empty(size, np.int32))
    words = {"id", "label", *map(key, [*listed(options.id), options.label])}
    skipped: list[str] = []
    end = 0
    for header, lines, files, numbers in batches(paths, skipped):
        start, end = end, end + len(lines)
        table.file[start:end], table.line[start:end] = files, numbers
        table.named, table.point = bool(header.names), table.point or header.point
        spelling = {key(name): name for name in table.columns}  # as the first file has it
        for name, cells in _parsed(table, start, header, lines, words):
            name = spelling.get(key(name), name)
            if name not in table.columns:
                # `size` may be too large, but memory that is never written to costs nothing.
                table.columns[name] = np.empty(size, cells.dtype)
                _put(table, name, slice(0, start), np.full(start, np.nan))
            _put(table, name, slice(start, end), cells)
        # A column that these files lack is missing in their rows.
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
    """Write cells into a column, first widening the column's type if they need that."""
    if len(cells):
        column = table.columns[name]
        mixed_text = column.dtype != cells.dtype and (is_text(column) or is_text(cells))
        if (kind := object if mixed_text else np.result_type(column, cells)) != column.dtype:
            table.columns[name] = np.empty(len(column), kind)
            table.columns[name][: rows.start] = column[: rows.start]
        table.columns[name][rows] = cells


def _compact(cells: np.ndarray) -> np.ndarray:
    """Times and dates as NumPy's strings, which take half the memory of Python's.

    Other text mostly repeats, and pandas then keeps one object for each distinct value.
    """
    times = is_text(cells) and _TIME.search(str(cells[0])) and pd.notna(cells).all()
    return cells.astype(np.dtypes.StringDType()) if times else cells


def _names(header: Header, lines: list[str]) -> list[str]:
    """The columns to keep. pandas's own placeholder, `Unnamed: 0`, counts as no name."""
    if header.names:
        return [name for name in header.names if name and not name.startswith("Unnamed: ")]
    return [f"column_{place + 1}" for place in range(_width(header, lines))]


def _width(header: Header, lines: list[str]) -> int:
    return max(header.width, max(line.count(header.delimiter) for line in lines) + 1)


def _parsed(
    table: Table, start: int, header: Header, lines: list[str], words: set[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """The name and cells of each column of a batch, whose first row is the table's row `start`.

    The columns in `words` stay text, so that a label 007 does not become 7.
    """
    width, named = _width(header, lines), _names(header, lines)
    names = [*header.names, *[""] * (width - len(header.names))] if header.names else named
    wanted = set(named)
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
            # pandas reads the words True and False as booleans, but here they are text.
            if place not in text and frame[place].dtype in (bool, object):
                cells = frame[place].astype(str).to_numpy(object)
            yield name, cells if place in text else _compact(cells)
        elif place and not name and (filled := pd.notna(cells)).any():
            row = start + int(filled.argmax())
            if place < len(header.names):
                table.refuse(f"column {place + 1} has values but no name.", row)
            table.refuse(f"line {table.line[row]} has more cells than the header.", row)
        elif not place and not start:
            table.notes.append("Left out the first column, which has no name: it numbers the rows.")
