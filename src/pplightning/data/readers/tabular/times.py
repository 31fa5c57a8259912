"""Reading a column of times, whether it holds numbers, times of day or dates."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pplightning.data.readers.tabular.numbers import BadCell, as_objects, is_text, read_numbers
from pplightning.data.readers.tabular.table import Table

# A time in base sixty: 23:59, 23:59:59.5 or 01:02.5.
_SIXTIES = re.compile(r"\s*(\d+):(\d\d)(?::(\d\d))?(?:[.,:](\d+))?\s*")
# Text that may be a date or a time.
DATE = re.compile(r"\d[:/.-]\d+[:/.-]\d|\d:\d\d|\d{4}-\d\d|[A-Za-z]{3}.*\d{4}")
_BLOCK = 100_000  # dates are converted this many at a time, to save memory
# Dates that are written as one number, by its count of digits.
_PACKED = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


@dataclass
class Clock:
    """A column of times. `cells` are as the file has them, and `ticks` are the same as numbers.

    `spell` writes any ticks in the form of the cells, for the steps that are put into a gap. In the
    methods, `inner` is true for each row whose next row is of the same take.
    """

    name: str
    cells: np.ndarray
    ticks: np.ndarray
    spell: Callable[[np.ndarray], np.ndarray]
    seconds: bool = False  # whether a tick is known to be a second

    def counts_rows(self, inner: np.ndarray) -> bool:
        """Whether it nearly always rises by 1, as a row number does."""
        ones = np.count_nonzero(np.diff(self.ticks)[inner] == 1)
        return not self.seconds and bool(ones > 0.9 * inner.sum())

    def runs_over(self, inner: np.ndarray) -> bool:
        """Whether it is a count of rows that starts again within a take, as one of 8 bits does."""
        return self.counts_rows(inner) and bool((np.diff(self.ticks)[inner] < 0).any())

    def keeps_pace(self, other: "Clock", starts: np.ndarray) -> bool:
        """Whether it rises in proportion to the rows or to `other`, in the first takes.

        A distance travelled also only rises, but unevenly, and that is a channel.
        """
        paces = []
        for start, end in zip(starts[:20], np.append(starts[1:], len(self.ticks)), strict=False):
            own, others = (clock.ticks[start:end][:10_000] for clock in (self, other))
            if len(np.unique(own)) > 10 and np.ptp(others) and (np.diff(own) >= 0).all():
                paces.append(np.corrcoef([own, others, np.arange(len(own))])[0, 1:].max())
        return not paces or bool(np.mean(np.array(paces) > 0.995) >= 0.9)

    def describe(self, step: float) -> str:
        """The note for the user, given the usual ticks from one step to the next."""
        if not step > 0:
            return f"The clock is {self.name}."
        said = f"The clock is {self.name}, with a step every"
        if self.seconds:
            return f"{said} {step:,.6g} s" + (f" ({1 / step:.4g} Hz)." if step < 60 else ".")
        if ":" in str(self.cells[0]):  # hours and minutes, or minutes and seconds
            return f"{said} {self.spell(np.array([step]))[0]}."
        units = ("seconds", "milliseconds", "microseconds", "nanoseconds")
        power = int(np.clip(np.ceil(np.log10(step) / 3), 0, 3))
        rate = f": {1000**power / step:.4g} Hz if it counts {units[power]}" if step != 1 else ""
        return f"{said} {step:.4g}{rate}."


def read_clock(table: Table, name: str, inner: np.ndarray) -> Clock:
    """Read a column as times. Raises BadCell if a cell is not one."""
    cells = table.columns[name]
    if (missing := pd.isna(cells)).any():
        raise BadCell(int(missing.argmax()), "is no time")
    if not is_text(cells) or not DATE.search(str(cells[0])):
        return _numeric(name, cells, read_numbers(cells, table.point), inner)
    if _SIXTIES.fullmatch(cells[0]):
        return _time_of_day(name, cells)
    return _dates(name, cells, inner)


def _numeric(name: str, cells: np.ndarray, numbers: np.ndarray, inner: np.ndarray) -> Clock:
    """Times as plain numbers, or as packed ones (20240131, 235959) if those run more evenly."""
    if (missing := np.isnan(numbers)).any():
        raise BadCell(int(missing.argmax()), "is no time")
    whole = numbers.dtype.kind in "iu"
    # Nanoseconds since 1970 have more digits than a float holds, so count from the first.
    zero = numbers.min() if whole and numbers.max() > 2**53 else 0

    def spell(ticks: np.ndarray) -> np.ndarray:
        rounded = np.round(ticks).astype(np.int64) + zero if whole else ticks.round(9)
        return rounded if not whole or len(set(rounded)) == len(rounded) else ticks.round(3) + zero

    def evenness(clock: Clock) -> float:
        intervals = np.diff(clock.ticks)[inner]
        return float(np.mean(np.isclose(intervals, np.median(intervals), rtol=0.11)))

    plain = Clock(name, cells, numbers - zero if zero else numbers, spell)
    if not whole or not inner.any() or (numbers[:100_000] % 100 >= 60).any():
        return plain
    readings = [plain]
    if packed := _PACKED.get(len(str(numbers[0]))):
        dates = pd.to_datetime(pd.Series(numbers).astype(str), format=packed, errors="coerce")
        if dates.notna().all():
            readings.append(_of_dates(name, cells, dates, packed))
    if 0 <= numbers.min() <= numbers.max() < 240000 and (numbers // 100 % 100 < 60).all():
        ticks = numbers // 10000 * 3600 + numbers // 100 % 100 * 60 + numbers % 100
        readings.append(Clock(name, cells, ticks, lambda t: _sixties(t, 3, "", 0).astype(int)))
    return max(readings, key=evenness)


def _time_of_day(name: str, cells: np.ndarray) -> Clock:
    """23:59, 23:59:59.5 or a stopwatch's 01:02.5. The count goes on past midnight."""
    ticks, fields, digits = np.empty(len(cells)), 2, 0
    for row, cell in enumerate(cells):
        if not (match := _SIXTIES.fullmatch(str(cell))):
            raise BadCell(row, "is not a time like the others")
        first, second, third, fraction = match.groups("")
        tick = int(first) * 60 + int(second)
        ticks[row] = (tick * 60 + int(third) if third else tick) + float(f"0.{fraction}")
        fields, digits = 3 if third else fields, max(digits, len(fraction))
    day = 86400 if fields == 3 else 1440 if ticks.max() < 1440 and not digits else 3600
    turns = np.diff(ticks, prepend=ticks[0]) < -0.6 * day
    if np.mean(np.diff(ticks, prepend=0) < 0) < 0.2:
        ticks += day * turns.cumsum()

    def spell(ticks: np.ndarray) -> np.ndarray:
        return _sixties(ticks % day if turns.any() else ticks, fields, ":", digits)

    return Clock(name, cells, ticks, spell, seconds=fields == 3 or digits > 0)


def _sixties(ticks: np.ndarray, fields: int, mark: str, digits: int) -> np.ndarray:
    """Ticks as text with two or three `fields` in base sixty, and with so many decimal `digits`."""

    def spelt(tick: float) -> str:
        minutes, rest = divmod(round(tick, digits), 60)
        leading = divmod(int(minutes), 60) if fields == 3 else [int(minutes)]
        last = f"{rest:0{digits + 3 if digits else 2}.{digits}f}"
        return mark.join([*(f"{part:02}" for part in leading), last])

    return np.array([spelt(tick) for tick in ticks.tolist()], object)


def _dates(name: str, cells: np.ndarray, inner: np.ndarray) -> Clock:
    """Dates in ISO's form, or else with the day first or the month first.

    If both orders can be read, but they space the rows differently, the column is refused.
    """

    def parsed(part: np.ndarray, **how: Any) -> pd.Series:
        text = pd.Series(as_objects(part), dtype=object, copy=False)
        if re.search(r":\d\d[,:]\d{3}\b", cells[0]):  # milliseconds after a comma or a colon
            text = text.str.replace(r"(:\d\d:\d\d)[,:](\d)", r"\1.\2", regex=True)
        with warnings.catch_warnings(action="ignore"):
            return pd.to_datetime(text, errors="coerce", utc=True, **how)

    blocks = (cells[first : first + _BLOCK] for first in range(0, len(cells), _BLOCK))
    iso = (parsed(block, format="ISO8601", cache=False) for block in blocks)
    readings = [pd.concat(iso, ignore_index=True)]
    if readings[0].isna().any():
        readings += [parsed(cells, dayfirst=first) for first in (False, True)]
    clocks = [_of_dates(name, cells, dates) for dates in readings if dates.notna().all()]
    if not clocks:
        bad = min((dates.isna() for dates in readings), key=sum)
        raise BadCell(int(bad.argmax()), "is not a number, a time or a date like the others")
    if len(clocks) > 1 and inner.any():
        one, other = (np.diff(clock.ticks)[inner] for clock in clocks[-2:])
        one, other = (np.round(each / (np.median(np.abs(each)) or 1)) for each in (one, other))
        if (differs := one != other).any():
            row = int(np.flatnonzero(inner)[differs.argmax()]) + 1
            raise BadCell(row, "could be day first or month first. Write YYYY-MM-DD")
    return clocks[0]


def _of_dates(name: str, cells: np.ndarray, dates: pd.Series, packed: str | None = None) -> Clock:
    """The clock that counts seconds from the earliest date. `packed` is a format of `_PACKED`."""
    zero, ticks = dates.min(), np.empty(len(dates))
    for first in range(0, len(dates), _BLOCK):
        rows = slice(first, first + _BLOCK)
        ticks[rows] = (dates.iloc[rows] - zero).dt.total_seconds()

    def spell(ticks: np.ndarray) -> np.ndarray:
        moments = (zero + pd.to_timedelta(ticks.round(6), unit="s")).tz_localize(None)
        if packed:
            return np.array(moments.strftime(packed), np.int64)
        zone = "Z" if re.search(r":.*(Z|[+-]\d\d:?\d\d)$", cells[0]) else ""
        return np.array([moment.isoformat() + zone for moment in moments], object)

    return Clock(name, cells, ticks, spell, seconds=True)
