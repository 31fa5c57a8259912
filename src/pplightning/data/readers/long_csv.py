"""A long table of sequences: one row a step, with `id`, `label`, `time` and the channels."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pplightning.data.readers.numbers import MISSING, read_numbers, refuse
from pplightning.data.split import Split
from pplightning.errors import InputError

_HEADER_WITHIN = 50  # rows
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
_ROLES = ("id", "label", "time")


def read_long_csv(path: Path, text: str, channels: Sequence[str] | None = None) -> Split:
    """Sequences in the order of their first rows. `channels` picks and orders the columns."""
    try:
        return _sequences(*_table(unicodedata.normalize("NFC", text)), channels)
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _table(text: str) -> tuple[pd.DataFrame, str]:
    """The cells under the header, as text indexed by line number, and the separator."""

    def rows(separator: str) -> Any:
        return csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)

    headers = [
        (len(row), separator, skipped)
        for separator in ",;\t|"
        for skipped, row in enumerate(islice(rows(separator), _HEADER_WITHIN))
        if "id" in map(_key, row) and sum(map(bool, row)) > 1
    ]
    if not headers:
        raise InputError("found no header row with a column `id`, then `label` and the channels.")
    _, separator, skipped = max(headers, key=lambda found: (found[0], -found[2]))
    reader = rows(separator)
    names = [" ".join(name.split()) for name in next(islice(reader, skipped, None))]
    names = [_key(name) if _key(name) in _ROLES else name for name in names]
    body = {}
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            if any(cells[len(names) :]):
                raise InputError(f"line {reader.line_num} has more cells than the header.")
            body[reader.line_num] = cells[: len(names)] + [""] * (len(names) - len(cells))
    if not body:
        raise InputError("there are no rows under the header.")
    table = pd.DataFrame(list(body.values()), list(body), names, dtype=object)
    for place, name in enumerate(names):
        # An unnamed first column is the row numbers that pandas and R write.
        if not name and place and (table.iloc[:, place] != "").any():
            raise InputError(f"column {place + 1} has values but no name.")
        if name and list(map(_key, names)).count(_key(name)) > 1:
            raise InputError(f"two columns are called {name!r}.")
    table = table.loc[:, [bool(name) and not name.startswith("Unnamed: ") for name in names]]
    repeated = (table["id"].str.casefold() == "id") & (
        table.iloc[:, -1].map(_key) == _key(table.columns[-1])
    )
    total = table["id"].str.casefold().isin(_TOTALS) & (table.get("label", "") == "")
    if (dropped := repeated | (total & ~table["id"].duplicated(keep=False))).all():
        raise InputError("there are no rows under the header.")
    return table[~dropped], separator


def _sequences(table: pd.DataFrame, separator: str, wanted: Sequence[str] | None) -> Split:
    present = {_key(name): name for name in table.columns if name not in _ROLES}
    if wanted is None:
        channels = [name for name in present.values() if _has_numbers(table[name])]
    elif missing := [name for name in wanted if _key(name) not in present]:
        raise InputError(f"the model's channel {missing[0]!r} is not among {list(table.columns)}.")
    else:
        channels = [present[_key(name)] for name in wanted]
    if not channels:
        raise InputError("no column of numbers stands beside id, label and time.")

    # Spreadsheets often give an id or a label in a sequence's first row only.
    ids = table["id"].where(table["id"] != "").ffill()
    refuse(table["id"], ids.isna(), "is no id")
    if (table["id"] == "").any() and table["id"][table["id"] != ""].duplicated().any():
        refuse(table["id"], table["id"] == "", "is no id")
    values = read_numbers(table[channels], separator)
    clocks = _clocks(table["time"], separator) if "time" in table else [None]
    groups = ids.groupby(ids.to_numpy(), sort=False).indices
    names = list(dict.fromkeys(ids))

    sequences = []
    for name in names:
        rows = groups[name]
        readings = [_on_grid(values[rows].T, None if t is None else t[rows], name) for t in clocks]
        if not np.array_equal(readings[0], readings[-1], equal_nan=True):
            raise InputError("the dates could be day first or month first. Write YYYY-MM-DD.")
        if np.isnan(readings[0]).all():
            raise InputError(f"the sequence {name} has no value.")
        sequences.append(readings[0])
    labels = None
    if "label" in table and (table["label"] != "").any():
        given = table["label"].to_numpy()
        labels = np.array([_label(given[groups[name]], name) for name in names])
    return Split(sequences, labels, np.array(names), channels)


def _has_numbers(cells: pd.Series) -> bool:
    """An empty column, or one of notes, is not a channel."""
    return any(map(re.compile(r"[+−-]?[.,]?\d[\d\s.,'’eE+-]*").fullmatch, cells))


def _label(cells: np.ndarray, name: str) -> str:
    found = sorted(set(cells) - {""})
    if len(found) > 1:
        raise InputError(
            f"the id {name} has the labels {found[0]!r} and {found[1]!r}. "
            "Give each sequence an id of its own and one label."
        )
    return "".join(found)


def _clocks(cells: pd.Series, separator: str) -> list[np.ndarray | None]:
    """The times as numbers: one reading, or two where day and month could be either way round."""
    refuse(cells, cells.str.casefold().isin(MISSING), "is no time")
    try:
        return [read_numbers(cells.to_frame(), separator)[:, 0]]
    except InputError:
        cells = cells.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if cells.str.fullmatch(r"(\d+:)?\d+:\d\d(\.\d+)?").all():
        parts = cells.str.split(":").map(lambda p: np.polyval(np.array(p, float), 60))
        return [parts.to_numpy(float)]
    with warnings.catch_warnings(action="ignore"):
        readings = [pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)]
        if readings[0].isna().any():
            readings = [
                pd.to_datetime(cells, dayfirst=first, errors="coerce", utc=True)
                for first in (False, True)
            ]
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        refuse(cells, readings[0].isna(), "is not a number, a time or a date like the others")
    return [(reading - reading.min()).dt.total_seconds().to_numpy() for reading in whole]


def _on_grid(values: np.ndarray, times: np.ndarray | None, name: str) -> np.ndarray:
    """(channels, rows) → even steps in order of time. Rows that were left out become gaps."""
    if times is None or len(times) == 1:
        return values
    order = times.argsort(kind="stable")
    values, times = values[:, order], times[order] - times.min()
    intervals = np.diff(times)
    if not intervals.all():
        raise InputError(f"the sequence {name} has two rows with the same time.")
    step = np.sort(intervals)[(len(intervals) - 1) // 2]
    counts = (intervals / step).round()
    if counts.sum() > 100 * len(times):
        raise InputError(f"the times of the sequence {name} have a jump of {intervals.max():g}.")
    if counts.all() and np.abs(intervals / step - counts).max() < 0.25:
        even = np.full((len(values), int(counts.sum()) + 1), np.nan)
        even[:, np.r_[0, counts.cumsum()].astype(int)] = values
        return even
    grid = np.linspace(0, times[-1], round(times[-1] / step) + 1)
    even = np.stack([np.interp(grid, times, channel) for channel in values])
    around = intervals[(np.searchsorted(times, grid) - 1).clip(0, len(intervals) - 1)]
    return np.where(around > 3 * step, np.nan, even)
