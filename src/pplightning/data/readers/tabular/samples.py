"""The samples or the recordings in a set of tables, with their ids and labels."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from pplightning.data.readers.name_labels import labels_in_names
from pplightning.data.readers.options import Options, some
from pplightning.data.readers.paths import Listing
from pplightning.data.readers.tabular.parsing import read_table
from pplightning.data.readers.tabular.series_rows import read_series
from pplightning.data.readers.tabular.step_rows import Reading, read_steps
from pplightning.data.readers.tabular.table import Table, changes
from pplightning.data.readers.tabular.takes import (
    read_ids,
)
from pplightning.data.split import Recording, Split, Stretch

# If a class has only one take, and that has more rows than this, it may well be several.
_LONGEST_TAKE = 200


def read_tables(listing: Listing, options: Options) -> Split:
    """The takes in the files. A label comes from its column, or else from the file's name."""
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

    reading = read_steps(table, ids, label, roles, options, whole=False)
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
    reading = read_steps(table, ids, label, roles, replace(options, steps=None), whole=True)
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


def _ids(names: list[str]) -> np.ndarray:
    """The takes of one file or id are numbered from 1, as in `punch.csv#2`."""
    totals, seen = Counter(names), Counter[str]()
    own = []
    for name in names:
        seen[name] += 1
        own.append(f"{name}#{seen[name]}" if totals[name] > 1 else name)
    return np.array(own)


def _labels_of_files(
    table: Table, listing: Listing, reading: Reading, files: np.ndarray, options: Options
) -> np.ndarray | None:
    """Each take's class by the name of its file, which `files` gives, if the names hold classes."""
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
    table: Table, listing: Listing, reading: Reading, labels: np.ndarray, kept: np.ndarray
) -> None:
    """Refuse classes that are each one long run of rows, which is probably many unmarked takes."""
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
