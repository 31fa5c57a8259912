"""Where the takes of a table begin and end, and their labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pplightning.data.readers.options import Options, some
from pplightning.data.readers.tabular.numbers import is_text
from pplightning.data.readers.tabular.table import Table, changes, inner_rows
from pplightning.data.readers.tabular.times import Clock

# No take is taken to have fewer rows, so a mark that comes more often does not part takes.
_SHORTEST = 5
_NO_LABEL = ("NA", "NaN", "nan", "N/A", "#N/A", "null", "NULL")


@dataclass
class Takes:
    """A table of so many `rows`, cut into takes that begin at `starts`.

    `ids` and `labels` have an entry for each row, if the table has such columns.
    """

    starts: np.ndarray
    rows: int
    ids: np.ndarray | None = None
    labels: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=self.rows)

    @property
    def inner(self) -> np.ndarray:
        """For each row but the last, whether the next row is of the same take."""
        return inner_rows(self.starts, self.rows)

    @property
    def used(self) -> np.ndarray:
        """Which takes are samples. The others are the unlabelled rows between labelled ones."""
        if self.labels is None:
            return np.ones(len(self.starts), bool)
        labelled = self.labels[self.starts] != ""
        if self.ids is None:
            return np.asarray(labelled)
        return np.asarray(labelled | ~pd.Series(self.ids[self.starts]).duplicated(keep=False))

    def part(self, rows: np.ndarray | list[int]) -> None:
        """Begin a new take at each of these rows."""
        self.starts = np.union1d(self.starts, np.array(rows, int))


def read_ids(table: Table, columns: list[str], names: list[str]) -> np.ndarray | None:
    """Each row's id, with its file's name if there are several files."""
    if not columns:
        return None
    ids = table.text(columns[0])
    if (blank := ids == "").any():
        # Spreadsheets often give an id in a sequence's first row only.
        given = pd.DataFrame({"id": ids[~blank], "file": table.file[~blank]})
        if blank[0] or given.duplicated().any():
            table.refuse_cell(columns[0], int(blank.argmax()), "is no id")
        ids = ids[~blank][np.cumsum(~blank) - 1]
    for column in columns[1:]:
        ids = ids + "/" + table.text(column)
    if len(names) == 1:
        return ids
    starts = np.union1d([0], np.r_[changes(ids), changes(table.file)])
    files = np.array(names, object)[table.file[starts]]
    stems = np.array([name.rpartition(".")[0] for name in files], object)
    own = np.where(stems == ids[starts], ids[starts], files + ":" + ids[starts])
    return own.repeat(np.diff(starts, append=len(ids)))


def find_takes(table: Table, ids: np.ndarray | None, label: str | None, options: Options) -> Takes:
    """Cut the rows by their ids, or else at files and blank lines, and then where `label` changes.

    Rows of one id that lie apart are brought together, which reorders the table.
    """
    files = Takes(table.file_starts, len(table))
    blanks = _blank_lines(table, files, options.steps)
    if ids is not None and len(changes(ids)) < len(files.starts) <= len(blanks) / 2:
        ids = None  # one id a file, as a device's is, while blank lines part the takes
    if ids is not None:
        codes = pd.factorize(ids)[0]
        if (np.diff(codes) < 0).any():
            table.reorder(order := codes.argsort(kind="stable"))
            ids = ids[order]
        takes = Takes(np.r_[0, changes(ids)], len(table), ids)
    else:
        takes = Takes(np.union1d(files.starts, blanks), len(table))
    if label is not None:
        _label(table, takes, table.text(label))
    return takes


def _blank_lines(table: Table, files: Takes, steps: int | str | None) -> np.ndarray:
    """The rows that begin a take because a blank line, or another that is no data, precedes them.

    Such lines are ignored if few files have them, or if the takes would be too short.
    """
    after = np.flatnonzero((np.diff(table.line) > 1) & files.inner) + 1
    edges = np.union1d(files.starts, np.append(after, len(table)))
    rare = len(np.unique(table.file[after])) < len(files.starts) / 3
    if rare or steps == "all" or np.median(np.diff(edges)) < _SHORTEST:
        return after[:0]
    if isinstance(steps, int) and not (files.lengths % steps).any():
        return after[:0]
    ends = (files.starts + files.lengths)[np.searchsorted(files.starts, after) - 1]
    above = after - edges[np.searchsorted(edges, after) - 1]
    return np.asarray(after[(above >= _SHORTEST) & (ends - after >= _SHORTEST)])


def _label(table: Table, takes: Takes, labels: np.ndarray) -> None:
    """Give the takes their labels, and cut them where the label changes.

    A label may be in every row of a take or only in its first. An id with two labels is refused,
    unless it has unlabelled rows too and so is a long recording with several gestures in it.
    """
    if takes.ids is None:
        labels[pd.Series(labels, dtype=object).isin(_NO_LABEL).to_numpy()] = ""
    if not (given := labels != "").any():
        return
    takes.labels = labels
    single = not (given[1:] & given[:-1] & takes.inner).any()
    # If labels stand in single rows, and every take starts with one, each of them begins a take.
    if takes.ids is None and single and given[takes.starts].all():
        takes.part(np.flatnonzero(given))
        takes.labels = labels[takes.starts].repeat(takes.lengths)
        return
    if takes.ids is not None:
        ends = takes.starts + takes.lengths
        for take in np.unique(
            np.searchsorted(takes.starts, np.setdiff1d(changes(labels), takes.starts)) - 1
        ):
            rows = slice(takes.starts[take], ends[take])
            found, count = pd.unique(labels[rows][given[rows]]), given[rows].sum()
            if len(found) == 1 and (count == 1 or given[rows].mean() > 0.8 or count < _SHORTEST):
                labels[rows] = found[0]
            elif given[rows].mean() > 0.99 or count < _SHORTEST:
                table.refuse(
                    f"the id {takes.ids[rows.start]} has the labels {found[0]!r} and {found[1]!r}. "
                    "Name all the columns that tell takes apart, as in data.id=[id,label], or "
                    "cut by the labels alone with data.id=false.",
                    rows.start,
                )
    takes.part(changes(labels))


def restarts(clocks: list[Clock], takes: Takes) -> np.ndarray:
    """The rows at which the clock, or a count of steps, goes back to where the takes begin."""
    inner = takes.inner
    for clock in [clocks[0], *(other for other in clocks[1:] if other.counts_rows(inner))]:
        ticks = clock.ticks
        top, slack = np.max(ticks), 0.02 * np.ptp(ticks)
        falls = np.flatnonzero((ticks[:-1] - ticks[1:] > slack) & inner) + 1
        if not 0 < len(falls) <= len(ticks) / _SHORTEST:  # none, or the rows are out of order
            continue
        # A counter that overflows does so at a power of two, and that begins no take.
        if clock is not clocks[0] and np.log2(top + 1) % 1 == 0:
            continue
        if np.mean(ticks[takes.starts] <= np.minimum.reduceat(ticks, takes.starts) + slack) > 0.9:
            return falls
    return np.array([], int)


def refuse_unnamed_marks(table: Table, takes: Takes, columns: list[str]) -> None:
    """Refuse a column that seems to tell takes, classes or sensors apart, if no setting names it.

    Leaving it out would silently join rows that do not belong together.
    """
    inner = takes.inner
    for name in columns:
        cells = table.columns[name]
        if words := not table.numeric(name):
            if not is_text(cells) or len(pd.unique(cells[:10_000])) > len(cells[:10_000]) / 10:
                continue
            cells = table.text(name)
        elif is_text(cells) or takes.ids is not None:
            continue
        moved = (cells[1:] != cells[:-1]) & inner
        if words and moved.sum() > 0.3 * len(cells) and (cells != "").all():
            table.refuse(
                f"the column {name!r} changes from row to row, as if rows of several sensors were "
                f"mixed. Give each sensor its own columns, or keep them apart with data.id={name}, "
                "or name the channels with data.channels."
            )
        if takes.ids is not None or not 0 < moved.sum() < len(cells) / _SHORTEST:
            continue
        at = np.flatnonzero(moved) + 1
        # Numbers mark takes if they count up by 1, or if each long run has a number of its own.
        counts = not words and np.mean(cells[at] - cells[at - 1] == 1) > 0.7 and cells.max() < 1e5
        runs = np.union1d(takes.starts, at)
        if not words and len(runs) > 3 and np.diff(runs).min() >= 20:  # each run has its own number
            counts |= (cells[runs] % 1 == 0).all() and len(set(cells[runs])) == len(runs)
        lengths = np.diff(runs, append=len(cells))[cells[runs] != ""] if words else np.diff(runs)
        marked = np.unique(np.searchsorted(takes.starts, at) - 1)
        most = takes.used[marked].sum() > takes.used.sum() / 2
        if most and (words or counts) and np.median(lengths) >= _SHORTEST:
            table.refuse(
                f"the column {name!r} seems to mark stretches of rows. Say what it is: "
                f"data.id={name} for takes, data.label={name} for classes, or data.id=false.",
                at[0],
            )


def cut(table: Table, takes: Takes, steps: int | str | None) -> np.ndarray:
    """Cut the samples every `steps` rows, if given. Returns which takes are too short to keep."""
    if isinstance(steps, int):
        spans = zip(takes.starts[takes.used], takes.lengths[takes.used], strict=True)
        takes.part(np.concatenate([np.arange(first, first + rows, steps) for first, rows in spans]))
    else:
        steps = 2 if takes.ids is None and takes.lengths.max() > 1 else 1
    if (rests := takes.used & (takes.lengths < steps)).any():
        files = [table.paths[file].name for file in np.unique(table.file[takes.starts[rests]])]
        table.notes.append(
            f"Left out the rows that do not fill a take of {steps} steps: "
            f"{takes.lengths[rests].sum():,}, in {some(files, 3)}."
        )
    return np.asarray(rests)
