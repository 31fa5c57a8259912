"""What task=spot writes: the events, their scores, and the recordings drawn with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pplightning.data.split import Recording, Stretch, tally
from pplightning.files import write_csv
from pplightning.models.events import Event, matches
from pplightning.report.content import Findings, Picture, Table
from pplightning.tasks.base import Context

_PRINTED, _LISTED = 10, 500  # events: in the terminal, in a table of the report
_DRAWN, _CLOSE_UPS = 6, 12  # recordings, mistakes


@dataclass(frozen=True)
class Spotted:
    """The events found in one recording. `times` has the clock's reading at their ends, by step.

    Of a long stream only the end is kept: `recording.x` begins at the step `first`.
    """

    recording: Recording
    events: list[Event]
    times: dict[int, Any]
    first: int = 0

    def span(self, stretch: Event | Stretch) -> list[Any]:
        return [self.times.get(step, step) for step in (stretch.start, stretch.end)]


@dataclass(frozen=True)
class _Judged:
    """A recording's events, compared with those of its labels that the model has a class for."""

    spotted: Spotted
    truth: list[Stretch]
    false_alarms: set[Event]
    misses: set[Stretch]


def reported(context: Context, results: Sequence[Spotted]) -> Findings:
    """Write `events.csv`, and gather the notes, scores, tables and figures."""
    classes = list(map(str, context.model.classes.tolist()))
    labels = np.array([s.label for result in results for s in result.recording.stretches], str)
    scored = bool(np.isin(labels, classes).any())
    judged = [_judged(result, classes, scored) for result in results]
    rows = [
        [e.label, *r.span(e), round(e.confidence, 4), r.recording.name, e.start, e.end]
        + [int(e not in j.false_alarms)] * scored
        for r, j in zip(results, judged, strict=True)
        for e in r.events
    ]
    header = ["label", "start", "end", "confidence", "recording", "start_step", "end_step"]
    write_csv(context.folder / "events.csv", header + ["right"] * scored, rows)

    findings = Findings({"spot/events": len(rows)}, notes=list(results[0].recording.notes))
    unit = results[0].recording.clock or "steps"
    if rows:
        found = tally(np.array([str(row[0]) for row in rows]))
        findings.notes.append(f"Found {found}. events.csv has their times in {unit}.")
    else:
        findings.notes.append("Found no gesture.")
    if len(results) == 1 and len(rows) <= _PRINTED and context.input != "-":
        findings.notes += [f"{row[1]} to {row[2]}: {row[0]} ({row[3]:.0%})" for row in rows]
    if len(others := labels[~np.isin(labels, classes)]):
        findings.notes.append(f"Not scored, since the model has no such class: {tally(others)}.")
    if scored:
        findings.add(_scores(judged, unit))
    if rows:
        cells = [[*map(str, [row[4], *row[:3]]), f"{row[3]:.0%}"] for row in rows[:_LISTED]]
        header = ["Recording", "Class", "Start", "End", "Confidence"]
        findings.tables.append(Table("Events", header, cells, _caption(unit, len(rows))))
    if context.figures:
        findings.pictures = _pictures(judged, classes)
    return findings


def _judged(spotted: Spotted, classes: list[str], scored: bool) -> _Judged:
    truth = [stretch for stretch in spotted.recording.stretches if str(stretch.label) in classes]
    pairs = matches(spotted.events, truth)
    wrong = {event for place, event in enumerate(spotted.events) if scored and place not in pairs}
    return _Judged(spotted, truth, wrong, set(truth) - {truth[place] for place in pairs.values()})


def _caption(unit: str, count: int) -> str:
    return f"Times are in {unit}." + f" These are the first of {count:,}." * (count > _LISTED)


def _scores(judged: Sequence[_Judged], unit: str) -> Findings:
    true = sum(len(j.truth) for j in judged)
    misses = [(j.spotted, one, j.spotted.events) for j in judged for one in _in_order(j.misses)]
    alarms = [
        (j.spotted, one, j.spotted.recording.stretches)
        for j in judged
        for one in _in_order(j.false_alarms)
    ]
    hits = true - len(misses)
    metrics = {
        "spot/f1": 2 * hits / (true + hits + len(alarms)),
        "spot/precision": hits / max(1, hits + len(alarms)),
        "spot/recall": hits / true,
        "spot/misses": len(misses),
        "spot/false_alarms": len(alarms),
    }
    kinds = (("Misses", "Found there", misses), ("False alarms", "Labelled there", alarms))
    tables = [
        Table(
            title,
            ["Recording", "Class", "Start", "End", last],
            [_row(*mistake) for mistake in mistakes[:_LISTED]],
            _caption(unit, len(mistakes)),
        )
        for title, last, mistakes in kinds
        if mistakes
    ]
    return Findings(metrics, tables=tables)


def _in_order(spans: Iterable[Event | Stretch]) -> list[Event | Stretch]:
    return sorted(spans, key=lambda span: span.start)


def _row(spotted: Spotted, wrong: Event | Stretch, others: Sequence[Event | Stretch]) -> list[str]:
    """A mistake as a table's row, which ends with the labels of the `others` that it overlaps."""
    there = ", ".join(str(o.label) for o in others if o.start < wrong.end and wrong.start < o.end)
    return [*map(str, [spotted.recording.name, wrong.label, *spotted.span(wrong)]), there]


def _pictures(judged: Sequence[_Judged], classes: list[str]) -> list[Picture]:
    from pplightning.report import recordings

    def drawable(j: _Judged) -> recordings.Marked:
        recording, first = j.spotted.recording, j.spotted.first

        def marks(spans: Sequence[Event | Stretch], wrong: Any) -> list[recordings.Mark]:
            return [
                recordings.Mark(str(s.label), s.start - first, s.end - first, s in wrong)
                for s in spans
                if s.end > first
            ]

        steps = np.arange(recording.x.shape[1]) + first
        return recordings.Marked(
            recording.name,
            recording.x,
            recording.channels or [],
            steps if recording.times is None else recording.times,
            recording.clock or "step",
            marks(j.spotted.events, j.false_alarms),
            marks(j.truth, j.misses),
        )

    caption = "Each channel on a scale of its own. The events are shaded, and named above."
    if any(j.truth for j in judged):
        caption += " The labels are the bars below. ✗ marks a false alarm or a miss."
    marked = [drawable(j) for j in judged]
    pictures = [
        Picture(
            "events" + f"_{number + 1}" * (len(marked) > 1),
            f"The events in {one.name}",
            caption,
            [recordings.whole(one, classes)],
        )
        for number, one in enumerate(marked[:_DRAWN])
    ]
    mistakes = [(one, span) for one in marked for span in one.mistakes()]
    if mistakes:
        caption = f"{min(len(mistakes), _CLOSE_UPS)} of {len(mistakes):,} places with a mistake."
        figure = recordings.close_ups(mistakes[:_CLOSE_UPS], classes)
        pictures.insert(1, Picture("mistakes", "Misses and false alarms", caption, [figure]))
    return pictures
