"""task=spot: the gestures in long recordings, or in rows that arrive on standard input."""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from pplightning.data.readers import read_recordings
from pplightning.data.split import Recording, Stretch
from pplightning.errors import InputError
from pplightning.models.abilities import Spots
from pplightning.models.events import Event
from pplightning.registry import register
from pplightning.report.content import Findings
from pplightning.tasks.base import Context, Task
from pplightning.tasks.spot_report import Spotted, reported

_KEPT = 100_000  # the latest rows of standard input, for their times and for the drawing


@register("spot")
class Spot(Task):
    """Writes `events.csv`. Where a column labels the rows, the events are scored against it."""

    def run(self, context: Context) -> Findings:
        model = context.able(Spots, "task=spot needs a run of experiment=experts on sequences")
        if context.input is None:
            raise InputError("task=spot needs input=PATH, or input=- for rows on standard input.")
        if context.input == "-":
            return reported(context, [_listened(model, context)])
        results = []
        for recording in read_recordings(context.input, context.stored.inputs, **context.reading):
            events = model.spot(recording.x)
            spans = [(start, end) for _, start, end, *_ in (*events, *recording.stretches)]
            times = {} if recording.times is None else _times_at(spans, recording.times)
            results.append(Spotted(recording, events, times))
        return reported(context, results)


def _times_at(spans: Iterable[Iterable[Any]], times: np.ndarray) -> dict[int, Any]:
    """The clock's reading at the start and at the end of each span, by step."""
    steps = [step for span in spans for step in span]
    return dict(zip(steps, times.take(steps, mode="clip").tolist(), strict=True))


def _listened(model: Spots, context: Context) -> Spotted:
    """Print each event when it is decided, until the input ends or the user presses Ctrl-C."""
    from pplightning.data.readers.live import NAME, LiveRows, Row

    stream = model.stream()
    print(f"Listening on {NAME}. Ctrl-C ends it.", file=sys.stderr, flush=True)
    lines = (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
    rows = LiveRows(lines, context.stored.inputs, **context.reading)
    latest: deque[Row] = deque(maxlen=_KEPT)
    events: list[Event] = []
    changes = [(0, "")]  # the step at which each label begins
    times: dict[int, Any] = {}
    count = 0

    def time(step: int) -> Any:
        if rows.clock:
            times[step] = _typed(latest[int(np.clip(step - count, -len(latest), -1))].time)
        return times.get(step, step)

    def announce(decided: list[Event]) -> None:
        events.extend(decided)
        for label, start, end, confidence in decided:
            print(f"{label}\t{time(start)}\t{time(end)}\t{confidence:.3f}", flush=True)

    with suppress(KeyboardInterrupt, SystemExit):  # a serial port has no end of its own
        for row in rows:
            latest.append(row)
            count += 1
            if row.label != changes[-1][1]:
                changes.append((count - 1, row.label))
                time(count - 1)
            announce(stream.push(row.values))
    announce(stream.close())
    if not count:
        raise InputError(f"{NAME}: there are no rows of numbers.")
    time(count)
    ends = [*(step for step, _ in changes[1:]), count]
    stretches = [Stretch(y, start, end) for (start, y), end in zip(changes, ends, strict=True) if y]
    notes = [f"Read {count:,} steps of {', '.join(rows.channels)} from {NAME}."]
    if rows.garbled:
        notes.append(f"Rows that could not be read, and count as missing: {rows.garbled:,}.")
    x = np.array([row.values for row in latest]).T
    clock = np.array([_typed(row.time) for row in latest]) if rows.clock else None
    recording = Recording(NAME, x, stretches, rows.channels, clock, rows.clock, notes)
    return Spotted(recording, events, times, count - len(latest))


def _typed(cell: str | None) -> Any:
    """A cell of the clock as a number, if it is one."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(cell or "")
    return cell
