"""Bringing a take's rows to even steps of time."""

import numpy as np

from pplightning.data.readers.tabular.times import Clock

_DRIFT = 0.03  # rows that stray less than this share of the take from even steps stay as they are


def evened(values: np.ndarray, clock: Clock, rows: slice) -> tuple[np.ndarray, np.ndarray, float]:
    """One take at even steps of time: (channels, rows) → (channels, steps).

    Also returns the time of each step, and the usual ticks between two steps. Rows that the logger
    skipped become gaps of NaN. Raises ValueError if the times cannot be those of one take.
    """
    ticks, cells = clock.ticks[rows], clock.cells[rows]
    if len(ticks) == 1:
        return values, cells, np.nan
    intervals = np.diff(ticks).astype(float, copy=False)
    if intervals.min() < 0:
        order = ticks.argsort(kind="stable")
        forward, in_order = intervals[intervals > 0], np.diff(ticks[order]).astype(float)
        rare, far = np.mean(intervals < 0) <= 0.1, -intervals.min() > 0.1 * np.ptp(ticks)
        if rare and far and in_order.max() > 1.5 * forward.max(initial=0):
            # The clock ran over, as a 16-bit one does. The rows are in order, and it is not.
            intervals[intervals < 0] = np.median(forward)
            ticks = ticks[0] + np.r_[0, intervals.cumsum()]
        elif far and not in_order.all() and (rare or np.mean(in_order == 0) > 0.3):
            raise ValueError("has two rows with the same time, far apart, as if it were two takes")
        else:
            values, ticks, cells, intervals = values[:, order], ticks[order], cells[order], in_order
    span = float(ticks[-1] - ticks[0])
    # Nearly even times, or times of arrival in packets, leave the rows as they are.
    if intervals.max() <= 1.5 * intervals.min() or _in_packets(intervals):
        return values, cells, span / len(intervals)

    step = _low_quantile(intervals, 0.5)
    # Count the steps in each interval. If the counts are not nearly whole, the times are jittery,
    # and only an interval of over three steps is a gap.
    counts = (intervals / step).round()
    if not counts.all() or np.abs(intervals / step - counts).max() >= 0.25:
        gaps = intervals > 3 * step
        step = intervals[~gaps].mean()
        if gaps.any() and _waited(values, gaps):
            return values, cells, step
        counts = np.where(gaps, (intervals / step).round(), 1)
    if counts.sum() > 100 * len(ticks):
        raise ValueError(f"has a jump of {intervals.max():g} in its times")
    places = np.r_[0, counts.cumsum()].astype(int)
    step = span / places[-1]
    # If the rows are still far from their places on an even grid, interpolate.
    if np.abs(places * step - (ticks - ticks[0])).max() > max(step / 2, _DRIFT * span):
        return _interpolated(values, ticks, clock)
    if places[-1] == len(intervals):
        return values, cells, step
    even = np.full((len(values), places[-1] + 1), np.nan)
    even[:, places] = values
    added = np.ones(places[-1] + 1, bool)
    added[places] = False
    spelt = clock.spell(np.interp(np.flatnonzero(added), places, ticks))
    times = np.empty(len(added), np.result_type(cells, spelt))
    times[places], times[added] = cells, spelt
    return even, times, step


def _low_quantile(intervals: np.ndarray, share: float) -> float:
    """A quantile that is one of the intervals, and never a mean of two."""
    place = int((len(intervals) - 1) * share)
    return float(np.partition(intervals, place)[place])


def _in_packets(intervals: np.ndarray) -> bool:
    """Whether the times come in bunches: those of packets, or of a clock that is too coarse."""
    if not (short := _low_quantile(intervals, 0.3)):
        return True
    waits = intervals[intervals > 4 * short]
    share = waits.sum() / intervals.sum()
    return bool((len(waits) > 3 and share > 0.5) or (len(waits) > 1 and share > 0.8))


def _waited(values: np.ndarray, gaps: np.ndarray) -> bool:
    """Whether a smooth signal stood still in its gaps, as when a mouse reports only its moves."""
    values, gaps = np.nan_to_num(values[:, :10_001]), gaps[:10_000]
    moves = np.abs(np.diff(values)).sum(0)
    usual = moves[~gaps].mean()
    smooth = usual < 0.05 * np.ptp(values, axis=1).sum()
    return bool(smooth and gaps.any() and np.median(moves[gaps]) <= 1.5 * usual)


def _interpolated(
    values: np.ndarray, ticks: np.ndarray, clock: Clock
) -> tuple[np.ndarray, np.ndarray, float]:
    """The values at even times. Where the rows are over three steps apart, they stay missing."""
    intervals = np.diff(ticks)
    step = _low_quantile(intervals, 0.5)
    grid = np.linspace(ticks[0], ticks[-1], round((ticks[-1] - ticks[0]) / step) + 1)
    even = np.stack([np.interp(grid, ticks, channel) for channel in values])
    around = intervals[(np.searchsorted(ticks, grid) - 1).clip(0, len(intervals) - 1)]
    even[:, (around > 3 * step) & ~np.isin(grid, ticks)] = np.nan
    return even, clock.spell(grid), step


def pauses(ticks: np.ndarray, starts: np.ndarray, inner: np.ndarray) -> list[int]:
    """The rows that follow a long pause, in which a logger waited for the next take.

    A pause is over ten usual intervals long. Short and regular bursts are packets, and not takes.
    """
    intervals = np.diff(ticks).astype(np.float32) * inner
    if not inner.any() or not (usual := _low_quantile(intervals[inner], 0.9)) > 0:
        return []
    found, ends = [], np.append(starts[1:], len(ticks))
    paused = np.searchsorted(starts, np.flatnonzero(intervals > 10 * usual), "right") - 1
    for take in np.unique(paused):
        own = intervals[starts[take] : ends[take] - 1]
        at = np.flatnonzero(own > 10 * usual)
        share, rows = own[at].sum() / np.abs(own).sum(), len(own) / (len(at) + 1)
        packets = share > 0.9 and rows <= 64 and len(at) > 1 and own[at].std() < own[at].mean() / 4
        if rows >= 20 and share > (0.2 if len(at) > 1 else 0.5) and not packets:
            found += (starts[take] + at + 1).tolist()
    return found
