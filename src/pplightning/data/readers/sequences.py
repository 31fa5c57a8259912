"""Sequences from files of any format: as separate takes, or as whole recordings."""

from dataclasses import replace
from typing import Any

import numpy as np

from pplightning.data.readers.arrays import read_arrays
from pplightning.data.readers.joining import counted, joined, summary, without_strays
from pplightning.data.readers.options import Options, some
from pplightning.data.readers.paths import Listing, Paths, find
from pplightning.data.readers.ts_file import read_ts
from pplightning.data.split import Recording, Split, tally
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs

SEQUENCES = ("tables", "archives", "arrays")


def read_sequences(paths: Paths, options: Options | None = None) -> Split:
    """Separate takes, from tables, .ts files or arrays."""
    listing, options = find(paths, SEQUENCES), options or Options()
    if listing.format == "tables":
        from pplightning.data.readers.tabular.samples import read_tables

        split = read_tables(listing, options)
    else:
        parts = [_sequences_in(listing, place, options) for place in range(len(listing.paths))]
        split = joined(listing, parts, options)
    _require_width(listing, split.channels, options)
    split = without_strays(split, listing, options)
    split = _with_background(split, listing, options)
    lengths = [sample.shape[-1] for sample in split.x]
    length = f"{min(lengths):,}" + (f" to {max(lengths):,}" if min(lengths) < max(lengths) else "")
    notes = summary(split, listing, f"{counted(len(split), 'sequence')} of {length} steps")
    notes += _channels(split.x[0], split.channels) + split.notes + listing.notes
    if split.background:
        steps = sum(stretch.shape[1] for stretch in split.background)
        notes.append(f"The background has {steps:,} steps in {len(split.background):,} stretches.")
    return replace(split, notes=notes)


def read_recordings(paths: Paths, inputs: Inputs, **settings: Any) -> list[Recording]:
    """Each file whole and uncut, with its times and its labelled stretches."""
    listing, options = find(paths, SEQUENCES), options_for(inputs, settings)
    if listing.format == "tables":
        from pplightning.data.readers.tabular.samples import read_whole

        recordings = read_whole(listing, options)
    else:
        split = read_sequences(paths, options)
        names = listing.names if len(split) == len(listing.names) else split.ids.tolist()
        pairs = zip(names, split.x, strict=True)
        recordings = [Recording(str(name), np.atleast_2d(x), []) for name, x in pairs]
    _require_width(listing, recordings[0].channels, options)
    steps = sum(recording.x.shape[1] for recording in recordings)
    notes = [
        f"Read {counted(len(recordings), 'recording')} from {listing.source}: {steps:,} steps."
    ]
    notes += _channels(recordings[0].x, recordings[0].channels)
    return [replace(recording, notes=notes + recording.notes) for recording in recordings]


def options_for(inputs: Inputs, settings: dict[str, Any]) -> Options:
    """The user's settings, with the channels that a trained model expects."""
    names = inputs.names
    return Options(**settings, names=names, width=len(names) if names else inputs.shape[0])


def _with_background(split: Split, listing: Listing, options: Options) -> Split:
    """Move the takes of the classes that `data.background` names into the split's background."""
    if split.labels is None:
        return split
    labels = split.labels.astype(str)
    for name in options.background:
        if name not in labels and options.names is None:  # a test split need not have each
            classes = some(np.unique(labels).tolist())
            raise InputError(f"data.background names {name!r}, which is not among {classes}.")
    if not (quiet := np.isin(labels, options.background)).any():
        return split
    if quiet.all():
        raise InputError(f"data.background leaves no class in {listing.source}.")
    listing.notes.append(f"Kept as background and not as classes: {tally(labels[quiet])}.")
    more = [np.atleast_2d(split.x[place]) for place in np.flatnonzero(quiet)]
    return replace(split[np.flatnonzero(~quiet)], background=split.background + more)


def _require_width(listing: Listing, channels: list[str] | None, options: Options) -> None:
    if channels is not None and options.names and len(channels) != len(options.names):
        raise InputError(
            f"The model has the channels {some(options.names)}, but {listing.source} gives "
            f"{some(channels)}. List the columns that stand for them with data.channels."
        )


def _sequences_in(listing: Listing, place: int, options: Options) -> Split:
    """The sequences in one .ts file or array file of the listing."""
    path = listing.paths[place]
    if listing.format == "archives":
        return read_ts(path)
    x, y = read_arrays(path)
    if x.ndim > 3 or not x.size:
        raise InputError(f"{path}: sequences must be (n, channels, time), not of shape {x.shape}.")
    several = len(listing.paths) > 1 or (options.width or 1) > 1
    # Two axes are either (n, time) or the (channels, time) of a single take.
    alone = x.ndim < 2 or (x.ndim == 2 and y is None and several)
    return Split.numbered([np.atleast_2d(x)] if alone else list(x), y)


def _channels(sample: np.ndarray, names: list[str] | None) -> list[str]:
    return [f"Channels: {', '.join(names) if names else len(np.atleast_2d(sample))}."]
