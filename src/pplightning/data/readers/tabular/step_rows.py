"""Tables with one step of time in each row: their takes, their clock and their channels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Options
from pplightning.data.readers.tabular import channels as channel_columns
from pplightning.data.readers.tabular import rhythm
from pplightning.data.readers.tabular.clocks import choose_clock
from pplightning.data.readers.tabular.table import Table
from pplightning.data.readers.tabular.takes import (
    Takes,
    cut,
    find_takes,
    refuse_unnamed_marks,
    restarts,
)
from pplightning.data.readers.tabular.times import Clock


@dataclass
class Reading:
    """A table as takes. For each take, `x` has its (channels, steps) and `times` its times."""

    takes: Takes
    x: list[np.ndarray]
    times: list[np.ndarray] | None
    channels: list[str]
    clock: str | None
    rests: np.ndarray  # the takes that `data.steps` left over
    words: list[str]  # the columns that were left out and could hold labels


def read_steps(
    table: Table,
    ids: np.ndarray | None,
    label: str | None,
    roles: list[str],
    options: Options,
    whole: bool,
) -> Reading:
    """Give the columns their roles, cut the rows into takes, and bring each to even steps.

    `roles` are the columns that gave `ids` and `label`. With `whole`, the takes will be joined into
    recordings again, so the table is not refused for lack of clear takes.
    """
    # An id that differs in every row only counts the rows.
    if ids is not None and len(table) > 1 and len(pd.unique(ids)) == len(table):
        if len(table.paths) == 1 and not whole:
            table.refuse(
                f"no two rows have the same {roles[0]!r}, so each would be a sequence of one step. "
                "If it counts rows, add data.id=false, or name the takes' column with data.id."
            )
        ids, roles = None, roles[1:]
    takes = find_takes(table, ids, label, options)
    if takes.labels is not None and takes.ids is None and np.median(takes.lengths[takes.used]) < 2:
        table.refuse(
            f"the column {label!r} marks single rows, and a take needs a stretch of them. "
            "If another column tells the takes apart, name it with data.id."
        )
    channels = channel_columns.asked_for(table, options)
    timed_by = table.named_by("time", options.time)
    if label and label not in [*timed_by, *(channels or ())]:
        table.columns[label] = np.empty(0)  # frees its memory, and keeps the columns' places
    taken = {*roles, *(channels or ())}
    spare = [name for name in table.columns if name not in taken]
    clock, clocks = choose_clock(table, takes, spare, channels is None, options)
    if takes.ids is None and clock is not None:
        takes.part(restarts(clocks, takes))
        if not whole and options.steps is None and (options.labelled or label):
            takes.part(rhythm.pauses(clock.ticks, takes.starts, takes.inner))
    if not whole and all(s is None for s in (options.id, options.channels, options.steps)):
        refuse_unnamed_marks(table, takes, [name for name in spare if name not in timed_by])
    if clock is not None and clock.name not in timed_by and clock.runs_over(takes.inner):
        clock = None
    rests = cut(table, takes, options.steps)

    spare = [name for name in spare if clock is None or name != clock.name]
    if channels is None:
        channels, reasons = channel_columns.choose(table, spare, takes, clocks, options)
    else:
        by = "the model" if options.channels in (None, "all") else "data.channels"
        reasons = dict.fromkeys(spare, f"is not a channel of {by}")
    words = [name for name in reasons if _could_be_labels(table, name)]
    table.notes += [f"Left out the column {name}, which {why}." for name, why in reasons.items()]
    x, times = _evened(table, takes, channel_columns.stacked(table, channels), clock)
    return Reading(takes, x, times, channels, clock.name if clock else None, rests, words)


def _could_be_labels(table: Table, name: str) -> bool:
    """Whether a column is full and has few distinct values."""
    cells = table.columns[name]
    return pd.notna(cells).all() and 1 < len(pd.unique(cells[:100_000])) <= len(cells) / 10


def _evened(
    table: Table, takes: Takes, values: np.ndarray, clock: Clock | None
) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    """Each take's values at even steps, and their times if there is a clock."""
    spans = [slice(*span) for span in zip(takes.starts, takes.starts + takes.lengths, strict=True)]
    if clock is None:
        table.notes.insert(0, "There is no clock, so the rows count as evenly spaced.")
        return [values[:, rows] for rows in spans], None
    found = []
    for rows in spans:
        try:
            found.append(rhythm.evened(values[:, rows], clock, rows))
        except ValueError as error:
            take = (
                f"from line {table.line[rows.start]}"
                if takes.ids is None
                else takes.ids[rows.start]
            )
            table.refuse(
                f"the sequence {take} {error}. Tell the takes apart with data.id, or take the rows "
                "as they come with data.time=false.",
                rows.start,
            )
    x, times, steps = zip(*found, strict=True)
    usual = [step for step in steps if step > 0]
    note = clock.describe(float(np.median(usual)) if usual else 0)
    if changed := sum(new.shape[1] != rows for new, rows in zip(x, takes.lengths, strict=True)):
        note += f" Takes in which it skips or runs unevenly got even steps: {changed:,}."
    table.notes.insert(0, note)
    return list(x), list(times)
