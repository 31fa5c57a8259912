"""Which columns of a table are its channels."""

import re

import numpy as np

from pplightning.data.readers.options import Options, some
from pplightning.data.readers.tabular.table import Table
from pplightning.data.readers.tabular.takes import Takes
from pplightning.data.readers.tabular.times import Clock


def asked_for(table: Table, options: Options) -> list[str] | None:
    """The columns that `data.channels` or a trained model names. None leaves them to `choose`."""
    if options.channels not in (None, "all"):
        return table.named_by("channels", options.channels)
    if options.names is None:
        return None
    found = [table.find(name) for name in options.names]
    if all(found):
        return [str(name) for name in found]
    if not table.named or all(re.fullmatch(r"column_\d+", name) for name in options.names):
        return None  # one side has no names, so their order has to do
    table.refuse(
        f"the model's channel {options.names[found.index(None)]!r} is not among "
        f"{some([*table.columns])}. If it has another name here, list the columns that stand for "
        f"{some(options.names)} with data.channels."
    )


def choose(
    table: Table, columns: list[str], takes: Takes, clocks: list[Clock], options: Options
) -> tuple[list[str], dict[str, str]]:
    """The channels among `columns`, and for each other column the reason why it is left out."""
    reasons = {clock.name: "advances like a clock or a counter" for clock in clocks}
    within = takes.inner & takes.used.repeat(takes.lengths)[1:]
    constant = []
    for name in columns:
        if not table.numeric(name):
            reasons.setdefault(name, "holds no numbers")
        elif name not in reasons and options.channels != "all":
            values = table.columns[name] = table.numbers(name)
            if any(_is_interval(values, clock, takes.inner) for clock in clocks):
                reasons[name] = "is the time between rows"
            elif within.any() and _is_constant(values, takes):
                constant.append(name)
    channels = [name for name in columns if name not in reasons]
    # Constant columns stay if there are no others, or if the model needs just this many.
    if len(constant) < len(channels) and len(channels) != options.width:
        reasons |= dict.fromkeys(constant, "is constant within each take")
    if not (channels := [name for name in channels if name not in reasons]):
        why = "".join(f" {name} {reasons[name]}." for name in columns)
        table.refuse(f"no column of numbers is left as a channel.{why} Name one in data.channels.")
    return channels, {name: reasons[name] for name in columns if name in reasons}


def _is_constant(values: np.ndarray, takes: Takes) -> bool:
    """Whether a column describes whole takes, as a trial's number does, and is no signal."""
    low, high = (extreme.reduceat(values, takes.starts) for extreme in (np.fmin, np.fmax))
    low, high = low[takes.used], high[takes.used]
    if not (moves := high > low).any():
        return True
    # A battery's level differs between the takes, and now and then drops by a little within one.
    return bool(moves.mean() < 0.25 and np.nanmax(high - low) <= np.nanstd(low))


def _is_interval(values: np.ndarray, clock: Clock, inner: np.ndarray) -> bool:
    """Whether a column is the time since the last row or until the next, in any unit."""
    inner = inner[:10_000]
    intervals = np.diff(clock.ticks[:10_001])[inner]
    if len(intervals) < 20 or not intervals.std() > 1e-3 * abs(intervals.mean()):
        return False
    usual = intervals < 10 * np.median(intervals)
    for own in (values[1:10_001], values[: len(inner)]):
        own = own[inner][usual]
        varies = len(own) and own.min() >= 0 and own.std() and intervals[usual].std()
        if varies and np.corrcoef(own, intervals[usual])[0, 1] > 0.9:
            return True
    return False


def stacked(table: Table, channels: list[str]) -> np.ndarray:
    """The channels as an array (channels, rows). Each leaves the table, to save memory."""
    values = np.empty((len(channels), len(table)))
    files = table.file_starts
    for row, name in zip(values, channels, strict=True):
        row[:] = table.numbers(name)
        present = np.logical_or.reduceat(~np.isnan(row), files)
        if len(files) > 1 and not present.all():
            problem = f"it has no values of {name!r}. Name the channels to use with data.channels."
            table.refuse(problem, files[present.argmin()])
        if channels.count(name) == 1:
            del table.columns[name]
    return values
