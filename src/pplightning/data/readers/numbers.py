"""Numbers as spreadsheets write them."""

import numpy as np
import pandas as pd

from pplightning.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "–", "—")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+"


def refuse(cells: pd.Series, bad: pd.Series, problem: str) -> None:
    """Name the first bad cell of a column that is indexed by line number."""
    if bad.any():
        line = bad.idxmax()
        raise InputError(f"line {line}, column {cells.name!r}: {cells[line]!r} {problem}.")


def read_numbers(table: pd.DataFrame, separator: str) -> np.ndarray:
    """Cells of text → floats (rows, columns), with NaN where a value is missing."""
    if separator == ",":
        try:
            plain = table.where(table != "", "nan").to_numpy().astype(float)
            if not np.isinf(plain).any():
                return plain
        except ValueError:
            pass
    tidy = table.apply(
        lambda column: (
            column.mask(column.str.casefold().isin(MISSING), "nan")
            .str.replace("−", "-")
            .str.replace(r"(?<=\d)[\s'’](?=\d{3})", "", regex=True)
        )
    )
    point = _decimal_mark(pd.Series(tidy.to_numpy().ravel()), separator)
    group = "," if point == "." else "."
    grouped = _GROUPED.format(mark=group) + rf"(\{point}\d*)?"
    columns = []
    for name, cells in tidy.items():
        cells = cells.mask(cells.str.fullmatch(grouped), cells.str.replace(group, ""))
        other = cells.str.contains(group, regex=False)
        refuse(table[name], other, f"does not have the others' decimal mark, {point!r}")
        numbers = pd.to_numeric(cells.str.replace(point, "."), errors="coerce")
        refuse(table[name], ~np.isfinite(numbers) & (cells != "nan"), "is not a finite number")
        columns.append(numbers.to_numpy(float))
    return np.stack(columns, 1)


def _decimal_mark(cells: pd.Series, separator: str) -> str:
    """The mark that ends numbers which it cannot be grouping into thousands."""
    marks = cells.str.extract(r"([.,])[^.,]*$")[0]
    votes = {
        mark: int((~cells[marks == mark].str.fullmatch(_GROUPED.format(mark=mark))).sum())
        for mark in ".,"
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Only the likes of 1,234 and 1.234 are left. Semicolons go with decimal commas.
    usual = "," if separator == ";" else "."
    if len(doubtful := cells[marks.notna() & (marks != usual)]):
        raise InputError(
            f"{doubtful.iloc[0]!r} could be thousands or a fraction. "
            "Save the numbers without thousands separators, with a decimal point and commas."
        )
    return usual
