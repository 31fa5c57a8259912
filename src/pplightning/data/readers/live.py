"""A table's rows, read one at a time while they are still being written."""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pplightning.data.readers import read_recordings
from pplightning.data.readers.tabular.header import key, read_header
from pplightning.data.readers.tabular.numbers import MISSING
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.inputs.recordings import LARGEST

NAME = "standard input"
# To tell what the columns are, wait for this many rows of numbers, or at most this many lines.
_FIRST_ROWS, _MOST_LINES = 20, 100


class Row(NamedTuple):
    values: list[float]
    time: str | None
    label: str


class LiveRows:
    """The rows of a table that is still arriving, such as a sensor's on standard input.

    The first few lines are read as a file would be, which settles the columns for the rest. A
    serial port garbles a line now and then, and such a line becomes a step of missing values.
    """

    def __init__(self, lines: Iterable[str], inputs: Inputs, **settings: Any) -> None:
        lines, first, rows = iter(lines), [], 0
        for line in islice(lines, _MOST_LINES):
            first.append(line)
            if (rows := rows + any(map(str.isdigit, line))) > _FIRST_ROWS:
                break
        if (header := read_header(first)) is None:
            raise InputError(f"{NAME}: there are no rows of numbers.")
        self._header, self._lines = header, chain(first[header.skipped :], lines)
        names = header.names or [f"column_{place + 1}" for place in range(header.width)]
        places = {key(name): place for place, name in enumerate(names)}
        # With just as many unnamed columns as the model has channels, none can be a clock.
        if not header.names and header.width == inputs.shape[0]:
            settings = {"time": False, "channels": list(names)} | settings
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.csv")
            path.write_text("".join(first), "utf-8")
            try:
                (head,) = read_recordings(path, inputs, **settings)
            except InputError as error:
                raise InputError(str(error).replace(str(path), NAME)) from None
        self.channels, self.clock, self.garbled = head.channels or [], head.clock, 0
        self._columns = [places[key(name)] for name in self.channels]
        self._time = places[key(head.clock)] if head.clock else None
        label = settings.get("label", "label")
        self._label = label - 1 if type(label) is int else places.get(key(label))

    def __iter__(self) -> Iterator[Row]:
        header, time, label = self._header, None, ""
        for line in self._lines:
            (line,) = header.tidy([line])
            if header.no_row.match(line):
                continue
            try:
                cells = next(csv.reader([line], delimiter=header.delimiter, skipinitialspace=True))
                if any(cell.strip() for cell in cells[header.width :]):
                    raise ValueError
                values = [self._number(cells[place]) for place in self._columns]
                time = None if self._time is None else cells[self._time].strip() or time
                label = "" if self._label is None else "".join(cells[self._label :][:1]).strip()
            except (ValueError, IndexError, csv.Error):
                values = [np.nan] * len(self._columns)
                self.garbled += 1
            yield Row(values, time, label)

    def _number(self, cell: str) -> float:
        if cell.strip().casefold() in MISSING:
            return np.nan
        if abs(value := float(cell.replace(self._header.point or ".", "."))) > LARGEST:
            raise ValueError
        return value
