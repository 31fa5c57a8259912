"""The rows of one or more text files, held as columns."""

import unicodedata
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Column, listed, some
from pplightning.data.readers.tabular.header import key
from pplightning.data.readers.tabular.numbers import (
    BadCell,
    as_objects,
    holds_numbers,
    read_numbers,
)
from pplightning.errors import InputError


@dataclass
class Table:
    """Each column is an array of numbers or of text.

    For each row, `file` is its file's place in `paths`, and `line` is its line in that file.
    `point` is the decimal mark, and `notes` tell the user what was left out.
    """

    paths: list[Path]
    columns: dict[str, np.ndarray]
    file: np.ndarray
    line: np.ndarray  # rows whose lines do not follow each other had a blank line between them
    named: bool = True  # without a header, the columns are called column_1 and so on
    point: str | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.file)

    @property
    def file_starts(self) -> np.ndarray:
        """The first row of each file."""
        return np.r_[0, changes(self.file)]

    def find(self, column: Column) -> str | None:
        """The column of this name, in any letter case, or at this place, counted from 1."""
        names = {key(name): name for name in self.columns}
        return names.get(key(column)) or (
            next(islice(self.columns, column - 1, None), None)
            if isinstance(column, int) and column > 0
            else None
        )

    def named_by(self, setting: str, value: object) -> list[str]:
        """The columns that the `value` of `data.SETTING` names.

        None means the column that is called like the setting, if there is one. False means none.
        """
        if value is None or value is False:
            return [name] if value is None and (name := self.find(setting)) else []
        for column in listed(value):
            if not self.find(column):
                self.refuse(
                    f"data.{setting} names {column!r}, which is not among {some([*self.columns])}."
                )
        return [str(self.find(column)) for column in listed(value)]

    def numbers(self, name: str) -> np.ndarray:
        """A column as numbers, with NaN for an empty cell. Any other cell is refused."""
        try:
            return read_numbers(self.columns[name], self.point)
        except BadCell as error:
            self.refuse_cell(name, *error.args)

    def numeric(self, name: str) -> bool:
        return holds_numbers(self.columns[name])

    def text(self, name: str) -> np.ndarray:
        """A column as objects of `str`, with "" for an empty cell."""
        codes, distinct = pd.factorize(as_objects(self.columns[name]))
        cells = [f"{c:.15g}" if isinstance(c, float) else str(c) for c in distinct.tolist()]
        tidy = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
        return np.array([*tidy, ""], object)[codes]

    def reorder(self, order: np.ndarray) -> None:
        self.file, self.line = self.file[order], self.line[order]
        for name, cells in self.columns.items():
            self.columns[name] = cells[order]

    def refuse(self, problem: str, row: int = 0) -> NoReturn:
        """Raise an InputError that names the file which `row` came from."""
        raise InputError(f"{self.paths[self.file[row]]}: {problem}")

    def refuse_cell(self, name: str, row: int, problem: str) -> NoReturn:
        cell = "" if pd.isna(cell := self.columns[name][row]) else str(cell)
        self.refuse(f"line {self.line[row]}, column {name!r}: {cell!r} {problem}.", row)


def changes(cells: np.ndarray) -> np.ndarray:
    """The rows that differ from the row above."""
    return np.flatnonzero(cells[1:] != cells[:-1]) + 1


def inner_rows(starts: np.ndarray, rows: int) -> np.ndarray:
    """For each row but the last, whether the next row is of the same take."""
    inner = np.ones(rows - 1, bool)
    inner[starts[1:] - 1] = False
    return inner
