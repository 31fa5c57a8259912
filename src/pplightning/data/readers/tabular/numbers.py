"""Numbers as spreadsheets write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "?", "-", "–", "—")
# A sign, a number and a unit, as in "−1 234,5 mV". The unit may also be a currency in front.
_NUMBER = re.compile(
    r"([+−-]?)[$€£]?((?:\d+(?:[.,\s'’]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][+−-]?\d+)?)"
    r"\s*((?:[^\W\d_]|[%°$€£])(?:[^\W\d_]|[/²^*·]|(?<=[s^])\d){0,7})?"
)
# A number with something unreadable around it, as in "1.5 [g]" or "x=1.5".
_SPOILT = re.compile(r"[^\d:]{0,8}\d+[.,]\d+[^\d:.,][^:]{0,12}|\D{1,8}\d+[.,]\d+")
# For each mark, a whole number in groups of thousands, as in 1,234,567.
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


class BadCell(ValueError):
    """A cell cannot be read. The arguments are its row, and what is wrong with it."""


def is_text(cells: np.ndarray) -> bool:
    """Whether a column holds Python's objects or NumPy's strings, and not plain numbers."""
    return cells.dtype.kind in "OT"


def as_objects(cells: np.ndarray) -> np.ndarray:
    """A column in a type that pandas knows, which NumPy's strings are not."""
    return cells.astype(object, copy=False) if is_text(cells) else cells


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most cells use, or None. A cell such as 1,234 shows nothing."""
    votes = {".": 0, ",": 0}
    for match in filter(None, map(_NUMBER.fullmatch, cells)):
        marks = re.findall("[.,]", match[2])
        if marks and not _GROUPED[marks[-1]].fullmatch(match[2]):
            votes[marks[-1]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def holds_numbers(cells: np.ndarray) -> bool:
    """Whether a column is meant to be numbers, though some of its cells may not be.

    Such a column is then read or refused, and never left out as if it held words.
    """
    if not is_text(cells):
        return not np.isnan(cells).all()
    probe = [str(cell).strip() for cell in cells[:: len(cells) // 1000 + 1]]
    filled = [cell for cell in probe if cell.casefold() not in MISSING]
    spoilt = {cell for cell in filled if _SPOILT.fullmatch(cell)}
    return sum(map(is_number, filled)) > len(filled) / 10 or len(spoilt) > 5 + len(filled) / 10


def read_numbers(cells: np.ndarray, point: str | None) -> np.ndarray:
    """A column as finite numbers, with NaN for a missing one. Raises BadCell.

    `point` is the table's decimal mark, which is used if the column's own cells do not show one.
    """
    if is_text(cells):
        codes, distinct = pd.factorize(as_objects(cells), use_na_sentinel=False)
        try:
            cells = _parsed(list(distinct), point)[codes]
        except BadCell as error:
            raise BadCell(int(np.argmax(codes == error.args[0])), error.args[1]) from None
    if (infinite := np.isinf(cells)).any():
        raise BadCell(int(infinite.argmax()), "is not a finite number")
    return cells


def _parsed(cells: list[object], point: str | None) -> np.ndarray:
    """Distinct cells as numbers. They must all have the same decimal mark and the same unit."""
    texts = {place: cell.strip() for place, cell in enumerate(cells) if isinstance(cell, str)}
    numbers = np.array([np.nan if isinstance(cell, str) else cell for cell in cells], float)
    point, units = decimal_mark(texts.values()) or point, set()
    for place, text in texts.items():
        if text.casefold() in MISSING:
            continue
        if not (match := _NUMBER.fullmatch(text)):
            raise BadCell(place, "is not a finite number")
        digits = re.sub(r"[\s'’]", "", match[1] + match[2]).replace("−", "-")
        if point is None and re.search("[.,]", digits):
            raise BadCell(place, "could be thousands or a fraction. Write 1234 or 1.2340")
        group = "." if point == "," else ","
        whole = digits.lstrip("+-").partition(point or ".")[0]
        if group in digits and not _GROUPED[group].fullmatch(whole):
            raise BadCell(place, f"does not have the others' decimal mark, {point!r}")
        units.add(match[3])
        if len(units) > 1:
            raise BadCell(place, "does not have the unit of the cells above it")
        try:
            numbers[place] = float(digits.replace(group, "").replace(",", "."))
        except ValueError:
            raise BadCell(place, "is not a finite number") from None
    return numbers
