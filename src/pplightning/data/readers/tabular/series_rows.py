"""Tables with a whole series in each row, such as the UCR archive's."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Options, some
from pplightning.data.readers.tabular.clocks import find_clocks
from pplightning.data.readers.tabular.numbers import is_text
from pplightning.data.readers.tabular.table import Table, changes
from pplightning.data.split import Split

# Up to _FEW numbered columns are usually channels, and over _MANY are usually steps.
_FEW, _MANY = 12, 64
_NUMBER = re.compile(r"(?:(?<![^\W_])-)?\d+(?:[.,]\d+)?")


def read_series(
    table: Table, ids: np.ndarray | None, label: str | None, roles: list[str], options: Options
) -> Split | None:
    """A sample for each row, or None if the rows are steps and not whole series.

    `roles` are the columns of ids and labels. Without `ids`, the samples are numbered.
    """
    columns = [name for name in table.columns if name not in roles]
    if options.channels is not None or options.time not in (None, False):
        return None
    if label is None and not table.named and options.label is None and len(columns) > _FEW:
        label = next((c for c in (columns[0], columns[-1]) if _holds_labels(table, c)), None)
    # t0, t1 and so on are the steps of one channel, and x0, y0, x1, y1 those of two.
    groups = defaultdict(list)
    for name in columns:
        if name != label and _NUMBER.search(name) and table.numeric(name):
            groups[_NUMBER.sub("", name).strip(" _-.")].append(name)
    steps = max(map(len, groups.values()), default=0)
    channels = {stem: sorted(own, key=_step) for stem, own in groups.items() if len(own) == steps}
    kept = [name for names in channels.values() for name in names]
    labels = None if label is None else table.text(label)
    if steps < 2 or (steps < 5 and len(channels) > 1):
        return None
    if not _rows_are_series(table, next(iter(channels.values())), ids, labels, options):
        return None

    values = np.stack([table.numbers(name) for name in kept], 1).astype(float, copy=False)
    values = values.reshape(len(table), len(channels), steps)
    filled = ~np.isnan(values).all(1)
    if not filled.any(1).all():
        row = int(filled.any(1).argmin())
        table.refuse(f"line {table.line[row]} has no value.", row)
    lengths = steps - filled[:, ::-1].argmax(1)  # shorter series leave their last cells empty
    notes = ["Each row is one series." + (f" Its label is in {label}." if label else "")]
    used = {*kept, label}
    if left := [name for name in columns if name not in used]:
        notes.append(f"Left out the columns that are not steps of the series: {some(left)}.")
    return Split(
        [series[:, :length] for series, length in zip(values, lengths, strict=True)],
        labels.astype(str) if labels is not None and (labels != "").any() else None,
        np.arange(len(table)) if ids is None else ids.astype(str),
        list(channels) if len(channels) > 1 else None,
        notes=notes,
    )


def _step(name: str) -> list[float]:
    """The numbers in a column's name, which give its place in time."""
    return [float(number.replace(",", ".")) for number in _NUMBER.findall(name)]


def _holds_labels(table: Table, name: str) -> bool:
    """Whether the first or last column of a table without a header holds the labels.

    It does if it has words. Whole numbers count if they come first in a .tsv, as in the UCR
    archive, if they have few distinct values, or if the other columns have fractions.
    """
    cells = table.columns[name]
    if not table.numeric(name):
        return is_text(cells) and not pd.isna(cells).any()
    if is_text(cells) or not (cells % 1 == 0).all():
        return False
    if table.paths[0].suffix.lower() == ".tsv" and name == "column_1":
        return True
    middle = table.numbers(f"column_{len(table.columns) // 2}")
    if 1 < len(np.unique(cells)) <= min(len(np.unique(middle)) / 3, len(cells) / 3):
        return True
    return bool((middle % 1 > 0).any() and (cells.any() or len(cells) == 1))


def _rows_are_series(
    table: Table,
    columns: list[str],
    ids: np.ndarray | None,
    labels: np.ndarray | None,
    options: Options,
) -> bool:
    """Whether the numbered `columns` are the steps of a series, and not channels.

    The surest signs come first: the ids, the settings and the model. Then come the labels and the
    clocks, and last the smoothness of the values. If nothing decides, the user is asked.
    """
    steps, files = len(columns), table.file_starts
    if ids is not None:
        return len(pd.unique(ids)) == len(ids)
    if options.steps is not None:
        return options.steps == steps
    if len(files) == len(table):
        return True
    if options.width == steps or (options.names and all(map(table.find, options.names))):
        return False
    if table.named and labels is not None and len(changes(labels)) > len(table) / 3:
        return True
    if steps <= _FEW:
        return False
    numbered = set(columns) if table.named else set()
    others = [name for name in table.columns if name not in numbered]
    # Sorted labels rise too, but not in most rows.
    clocks = [
        c for c in find_clocks(table, others[:3], files) if np.mean(np.diff(c.ticks) != 0) > 0.5
    ]
    if not table.named:
        if labels is not None and steps > _MANY:
            return True
        if clocks and len(table) > 20 and np.diff(clocks[0].ticks).all():
            return False
        if labels is not None and columns[0] != "column_1":
            return True
    # A signal changes little from one step to the next, so that is the way in which time runs.
    corner = np.stack([table.numbers(name)[:500] for name in columns[:500]])
    across, down = (np.nanmean(np.abs(np.diff(corner, axis=axis))) for axis in (0, 1))
    if across < down or (steps > _MANY and not clocks):
        return True
    if clocks:
        return False
    table.refuse(
        f"a row could be one series of {steps} steps, or one step of {steps} channels. "
        f"Say which, with data.steps={steps} or with data.channels=all."
    )
