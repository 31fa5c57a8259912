"""Sequences from tables: the columns get their roles, and the rows are cut into takes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pplightning.data.readers import channels as channel_columns
from pplightning.data.readers import rhythm
from pplightning.data.readers.clocks import Clock, find_clocks, read_clock
from pplightning.data.readers.numbers import BadCell
from pplightning.data.readers.options import Options, some
from pplightning.data.readers.paths import Listing, labels_in_names
from pplightning.data.readers.series_rows import read_series
from pplightning.data.readers.table import Table, read_table
from pplightning.data.readers.takes import (
    Takes,
    changes,
    cut,
    find_takes,
    read_ids,
    refuse_unnamed_marks,
    restarts,
)
from pplightning.data.split import Recording, Split, Stretch

_LONGEST_TAKE = 200  # rows; a class's only file that is longer may well hold several takes


@dataclass
class _Reading:
    """A table of steps as evenly timed takes."""

    takes: Takes
    x: list[np.ndarray]
    times: list[np.ndarray] | None
    channels: list[str]
    clock: str | None
    rests: np.ndarray  # the takes that `data.steps` left over
    words: list[str]  # the columns that were left out and could hold labels


def read_tables(listing: Listing, options: Options) -> Split:
    table = read_table(listing.paths, options)
    ids, label, roles = _ids_and_label(table, listing, options)
    if (series := read_series(table, ids, label, roles, options)) is not None:
        labels = series.labels
        if labels is None and len(listing.paths) > 1:
            named = labels_in_names(listing, options, many=len(table) > len(listing.paths))
            labels = None if named is None else np.array(named)[table.file]
        own = series.ids if len(listing.paths) == 1 or ids is not None else None
        own = _ids([listing.names[file] for file in table.file]) if own is None else own
        return replace(series, labels=labels, ids=own, notes=series.notes + table.notes)

    reading = _read_steps(table, ids, label, roles, options, whole=False)
    takes = reading.takes
    kept = np.flatnonzero(takes.used & ~reading.rests)
    if not len(kept):
        longest = takes.lengths[takes.used].max()
        table.refuse(f"data.steps={options.steps} is more than the longest take's {longest} rows.")
    starts = takes.starts[kept]
    files = table.file[starts]
    own = _ids([listing.names[f] for f in files] if takes.ids is None else [*takes.ids[starts]])
    for place, take in enumerate(kept):
        if np.isnan(reading.x[take][:, 0]).all() and np.isnan(reading.x[take]).all():
            table.refuse(f"the sequence {own[place]} has no value.", starts[place])
    if takes.labels is not None:
        labels = takes.labels[starts].astype(str)
    else:
        labels = _labels_of_files(table, listing, reading, files, options)
    if options.labelled and labels is not None and takes.ids is None and options.steps is None:
        own_class = ~np.isin(labels, options.background)
        _refuse_uncut(table, listing, reading, labels[own_class], kept[own_class])
    return Split(
        [reading.x[take] for take in kept],
        labels,
        own,
        reading.channels,
        None if reading.times is None else [reading.times[take] for take in kept],
        reading.clock,
        [reading.x[take] for take in np.flatnonzero(~takes.used)],
        table.notes,
    )


def read_whole(listing: Listing, options: Options) -> list[Recording]:
    """Each file as one recording, with the stretches that its column of labels marks."""
    table = read_table(listing.paths, options)
    ids, label, roles = _ids_and_label(table, listing, options)
    reading = _read_steps(table, ids, label, roles, replace(options, steps=None), whole=True)
    takes, members = reading.takes, defaultdict(list)
    for take, start in enumerate(takes.starts):
        members[table.file[start]].append(take)

    def joined(parts: list[np.ndarray], own: list[int]) -> np.ndarray:
        return np.concatenate([parts[take] for take in own], -1) if own[1:] else parts[own[0]]

    recordings = []
    for file, own in members.items():
        edges = np.cumsum([0, *(reading.x[take].shape[1] for take in own)]).tolist()
        labels = [""] * len(own) if takes.labels is None else takes.labels[takes.starts[own]]
        stretches = [Stretch(*each) for each in zip(labels, edges, edges[1:], strict=False)]
        recording = Recording(
            listing.names[file],
            joined(reading.x, own),
            [stretch for stretch in stretches if stretch.label],
            reading.channels,
            None if reading.times is None else joined(reading.times, own),
            reading.clock,
            table.notes + listing.notes,
        )
        recordings.append(recording)
    return recordings


def _ids_and_label(
    table: Table, listing: Listing, options: Options
) -> tuple[np.ndarray | None, str | None, list[str]]:
    """Each row's id, the column of labels, and the names of the columns that gave them."""
    id_columns = table.named_by("id", options.id)
    label = table.named_by("label", False if options.level else options.label)
    roles = id_columns + (table.named_by("label", None) if options.label is False else label)
    return read_ids(table, id_columns, listing.names), next(iter(label), None), roles


def _read_steps(
    table: Table,
    ids: np.ndarray | None,
    label: str | None,
    roles: list[str],
    options: Options,
    whole: bool,
) -> _Reading:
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
    if label and label not in [*table.named_by("time", options.time), *(channels or ())]:
        table.columns[label] = np.empty(0)  # frees its memory, and keeps the columns' places
    spare = [name for name in table.columns if name not in {*roles, *(channels or ())}]
    clock, clocks = _clocks(table, takes, spare, channels is None, options)
    if takes.ids is None and clock is not None:
        takes.part(restarts(clocks, takes))
        if not whole and options.steps is None and (options.labelled or label):
            takes.part(rhythm.pauses(clock.ticks, takes.starts, takes.inner))
    if not whole and all(s is None for s in (options.id, options.channels, options.steps)):
        others = [name for name in spare if name not in table.named_by("time", options.time)]
        refuse_unnamed_marks(table, takes, others)
    guessed = clock is not None and clock.name not in table.named_by("time", options.time)
    if guessed and clock is not None and clock.runs_over(takes.inner):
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
    return _Reading(takes, x, times, channels, clock.name if clock else None, rests, words)


def _could_be_labels(table: Table, name: str) -> bool:
    cells = table.columns[name]
    return pd.notna(cells).all() and 1 < len(pd.unique(cells[:100_000])) <= len(cells) / 10


def _clocks(
    table: Table, takes: Takes, spare: list[str], keep_one: bool, options: Options
) -> tuple[Clock | None, list[Clock]]:
    """The clock that times the rows, and all the columns that advance like one."""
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
    # A stamp on each packet's first row alone says nothing about the rows' rhythm.
    if options.time is False or not clocks or (missing := np.isnan(clocks[0].ticks)).mean() > 0.4:
        return None, clocks
    if missing.any():
        table.refuse_cell(clocks[0].name, int(missing.argmax()), "is no time (see data.time)")
    return clocks[0], clocks


def _evened(
    table: Table, takes: Takes, values: np.ndarray, clock: Clock | None
) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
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


def _ids(names: list[str]) -> np.ndarray:
    """The takes of one file or id are numbered from 1, as in `punch.csv#2`."""
    totals, seen = Counter(names), Counter[str]()
    own = []
    for name in names:
        seen[name] += 1
        own.append(f"{name}#{seen[name]}" if totals[name] > 1 else name)
    return np.array(own)


def _labels_of_files(
    table: Table, listing: Listing, reading: _Reading, files: np.ndarray, options: Options
) -> np.ndarray | None:
    if reading.takes.ids is not None and len(listing.paths) == 1:
        return None
    count = len(changes(files)) + 1
    long = options.labelled and options.steps is None and count < 100
    many = len(files) >= 2 * count or (
        long and np.median(reading.takes.lengths) > 5 * _LONGEST_TAKE
    )
    if (named := labels_in_names(listing, options, bool(many))) is None:
        return None
    if options.labelled and len(set(named)) == 1 and reading.words and options.label is None:
        table.refuse(
            f"it has no column `label`. If the classes are in {some(reading.words)}, say so with "
            f"data.label={reading.words[0]}. If they are all {named[0]!r}, add data.label=/1."
        )
    return np.array(named)[files]


def _refuse_uncut(
    table: Table, listing: Listing, reading: _Reading, labels: np.ndarray, kept: np.ndarray
) -> None:
    """A class that is one long run of rows is probably many takes with no mark between them."""
    takes, (names, counts) = reading.takes, np.unique(labels, return_counts=True)
    alone = kept[np.isin(labels, names[counts == 1])]
    by_name = takes.labels is None and {level[-1] for level in listing.levels} >= set(names)
    longest = _LONGEST_TAKE * (1 if by_name else 5)
    if len(listing.paths) == 1 and len(names) > 1 and takes.used.all():  # rows sorted by label
        longest = 0 if reading.clock is None else _LONGEST_TAKE
    alone = alone[takes.lengths[alone] > longest]
    if len(alone) > (0 if by_name else len(names) / 2):
        table.refuse(
            f"nothing marks where a take ends in its {takes.lengths[alone[0]]:,} rows. Give the "
            "rows of one take, as in data.steps=119, or data.steps=all if they are one take. "
            "If a column holds the takes or the classes, name it with data.id or data.label.",
            takes.starts[alone[0]],
        )
