"""Which columns of a table are clocks. They are told by how they advance, whatever their names."""

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Options
from pplightning.data.readers.tabular.numbers import BadCell, is_text
from pplightning.data.readers.tabular.table import Table, inner_rows
from pplightning.data.readers.tabular.takes import Takes
from pplightning.data.readers.tabular.times import DATE, Clock, read_clock


def choose_clock(
    table: Table, takes: Takes, spare: list[str], keep_one: bool, options: Options
) -> tuple[Clock | None, list[Clock]]:
    """The clock that times the rows, if any, and all of the `spare` columns that advance like one.

    With `keep_one`, a column of numbers is always left over to be a channel.
    """
    named = [name for name in table.named_by("time", options.time) if name in spare or options.time]
    clocks = find_clocks(table, [name for name in spare if name not in named], takes.starts)
    ticking = [*named, *(clock.name for clock in clocks)]
    if keep_one and not any(table.numeric(name) for name in spare if name not in ticking):
        # With no other channel, the last column that only rises is the signal.
        last = next((name for name in reversed(spare) if table.numeric(name)), None)
        clocks = [clock for clock in clocks if clock.name != last]
    try:
        clocks[:0] = [read_clock(table, name, takes.inner) for name in named]
    except BadCell as error:
        table.refuse_cell(named[0], *error.args)
    clocks[1:] = [other for other in clocks[1:] if other.keeps_pace(clocks[0], takes.starts)]
    # A column that is mostly empty, as when only a packet's first row has a time, is no use.
    if options.time is False or not clocks or (missing := np.isnan(clocks[0].ticks)).mean() > 0.4:
        return None, clocks
    if missing.any():
        table.refuse_cell(clocks[0].name, int(missing.argmax()), "is no time (see data.time)")
    return clocks[0], clocks


def find_clocks(table: Table, names: list[str], starts: np.ndarray) -> list[Clock]:
    """Those of the columns that advance like a clock in the takes which begin at `starts`.

    The best comes first: one that measures time rather than counts rows, and then the finest.
    """
    inner = inner_rows(starts, len(table))
    found = []
    for name in names:
        cells = table.columns[name]
        if is_text(cells) and not (table.numeric(name) or DATE.search(str(cells[0]))):
            continue
        if not is_text(cells) and not _advances(cells, starts, inner):
            continue
        try:
            clock = read_clock(table, name, inner)
        except BadCell as error:
            if "day first" in error.args[1]:
                table.refuse_cell(name, *error.args)
            if is_text(cells):
                continue
            # A clock with an empty cell is still no channel.
            clock = Clock(name, cells, np.where(np.isinf(cells), np.nan, cells), np.asarray)
        if _advances(clock.ticks, starts, inner):
            found.append(clock)

    def rank(clock: Clock) -> tuple[bool, bool, int]:
        rises = int(np.count_nonzero((clock.ticks[1:] > clock.ticks[:-1]) & inner))
        return not rises, clock.counts_rows(inner), -rises

    return sorted(found, key=rank)


def _advances(ticks: np.ndarray, starts: np.ndarray, inner: np.ndarray) -> bool:
    """Whether values advance like a clock in the takes that begin at `starts`.

    They do if they rise in nearly every take, with a rare fall where the clock starts again. They
    also do if the rows are out of order, and the sorted values are evenly spaced.
    """
    if np.isnan(ticks).any():
        ticks = pd.Series(ticks).ffill().to_numpy()
    rises, falls = (
        np.add.reduceat(np.append(moves & inner, False), starts, dtype=np.int32)
        for moves in (ticks[1:] > ticks[:-1], ticks[1:] < ticks[:-1])
    )
    moving = rises + falls > 0
    if moving.sum() < np.count_nonzero(np.diff(starts, append=len(ticks)) > 1) / 2:
        return False
    if (rises + falls).sum() < 4 or len(pd.unique(ticks[:: len(ticks) // 100_000 + 1])) < 4:
        return False
    if np.mean(falls <= rises / 10) >= 0.9:
        return True
    # Times that arrive late step back now and then, but only by a little.
    if (falls <= rises / 3).all():
        moves = np.diff(ticks[:100_000].clip(-1e300, 1e300))[inner[:99_999]]
        return bool(-moves[moves < 0].sum() < 0.05 * moves[moves > 0].sum())
    # Rows that are shuffled, or have the newest first, fall often in every take. A signal may not.
    if not (falls[moving] > (rises + falls)[moving] / 5).all():
        return False
    takes = [take[:100_000] for take in np.split(ticks, starts[1:6])[:5]]
    gaps = np.concatenate([np.diff(np.sort(take[np.isfinite(take)])) for take in takes])
    step = np.median(gaps) if len(gaps) > 7 else 0
    return bool(step > 0 and gaps.all() and np.mean(np.abs(gaps - step) <= 0.25 * step) > 0.9)
