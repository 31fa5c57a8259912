"""Reading the files that a user points at. docs/files.md lists the layouts."""

from dataclasses import replace
from typing import Any

import numpy as np

from pplightning.data.readers import image_files
from pplightning.data.readers.arrays import read_arrays
from pplightning.data.readers.options import Options, some
from pplightning.data.readers.paths import Listing, Paths, find, labels_in_names, splits
from pplightning.data.readers.ts_file import read_ts
from pplightning.data.split import Recording, Split, tally
from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.inputs.images import ImageInputs, check_images
from pplightning.inputs.white import in_8_bits, kept_dark, white_level

IMAGES, SEQUENCES = ("images", "arrays"), ("tables", "archives", "arrays")


def read_samples(paths: Paths, inputs: Inputs, **settings: Any) -> Split:
    """What a model with these inputs takes. `settings` are time, channels, label, id and steps."""
    notes = []
    if parts := splits(paths):
        paths = parts.get("test") or parts.get("val") or parts["train"]
        notes.append(f"Of the splits in {paths.parent}, only {paths.name} was read.")
    if isinstance(inputs, ImageInputs):
        size = (inputs.height, inputs.width)
        split = read_images(paths, inputs.kept, Options(**settings), size)
        notes.append(f"The model sees them {inputs.how_seen}.")
    else:
        split = read_sequences(paths, _for_model(inputs, settings))
    return replace(split, notes=split.notes + notes)


def read_recordings(paths: Paths, inputs: Inputs, **settings: Any) -> list[Recording]:
    """Each file whole and uncut, with its times and its labelled stretches."""
    listing, options = find(paths, SEQUENCES), _for_model(inputs, settings)
    if listing.format == "tables":
        from pplightning.data.readers.tables import read_whole

        recordings = read_whole(listing, options)
    else:
        split = read_sequences(paths, options)
        names = listing.names if len(split) == len(listing.names) else split.ids.tolist()
        pairs = zip(names, split.x, strict=True)
        recordings = [Recording(str(name), np.atleast_2d(x), []) for name, x in pairs]
    _require_width(listing, recordings[0].channels, options)
    steps = sum(recording.x.shape[1] for recording in recordings)
    notes = [f"Read {_count(len(recordings), 'recording')} from {listing.source}: {steps:,} steps."]
    notes += _channels(recordings[0].x, recordings[0].channels)
    return [replace(recording, notes=notes + recording.notes) for recording in recordings]


def _for_model(inputs: Inputs, settings: dict[str, Any]) -> Options:
    names = getattr(inputs, "names", None)
    return Options(**settings, names=names, width=len(names) if names else inputs.shape[0])


def read_sequences(paths: Paths, options: Options | None = None) -> Split:
    """Tables, .ts files or arrays."""
    listing, options = find(paths, SEQUENCES), options or Options()
    if listing.format == "tables":
        from pplightning.data.readers.tables import read_tables

        split = read_tables(listing, options)
    else:
        parts = [_sequences_in(listing, place, options) for place in range(len(listing.paths))]
        split = _joined(listing, parts, options)
    _require_width(listing, split.channels, options)
    split = _without_strays(split, listing, options)
    split = _with_background(split, listing, options)
    lengths = [sample.shape[-1] for sample in split.x]
    length = f"{min(lengths):,}" + (f" to {max(lengths):,}" if min(lengths) < max(lengths) else "")
    notes = _counted(split, listing, f"{_count(len(split), 'sequence')} of {length} steps")
    notes += _channels(split.x[0], split.channels) + split.notes + listing.notes
    if split.background:
        steps = sum(stretch.shape[1] for stretch in split.background)
        notes.append(f"The background has {steps:,} steps in {len(split.background):,} stretches.")
    return replace(split, notes=notes)


def _with_background(split: Split, listing: Listing, options: Options) -> Split:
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
    path = listing.paths[place]
    if listing.format == "archives":
        return read_ts(path)
    x, y = read_arrays(path)
    if x.ndim > 3 or not x.size:
        raise InputError(f"{path}: sequences must be (n, channels, time), not of shape {x.shape}.")
    several = len(listing.paths) > 1 or (options.width or 1) > 1
    alone = x.ndim < 2 or (x.ndim == 2 and y is None and several)  # one (channels, time) array
    return Split.numbered([np.atleast_2d(x)] if alone else list(x), y)


def _joined(listing: Listing, parts: list[Split], options: Options) -> Split:
    """Files that hold samples of their own, and perhaps their labels too."""
    if len(parts) == 1:
        return parts[0]
    counts = list(map(len, parts))
    labels = None
    if all(part.labels is not None for part in parts):
        labels = np.concatenate([np.asarray(part.labels) for part in parts])
    elif named := labels_in_names(listing, options, many=min(counts) > 1):
        labels = np.repeat(named, counts)
    ids = [
        name if count == 1 else f"{name}#{number + 1}"
        for name, count in zip(listing.names, counts, strict=True)
        for number in range(count)
    ]
    return Split([sample for part in parts for sample in part.x], labels, np.array(ids))


def read_images(
    paths: Paths,
    sized: image_files.Sized,
    options: Options | None = None,
    size: tuple[int, int] | None = None,
) -> Split:
    """Image files, each `sized` as it is read, or arrays. `size` is a model's, if there is one."""
    listing, options = find(paths, IMAGES), options or Options()
    if listing.format == "images":
        split = image_files.read_image_files(listing, sized, options)
    else:
        parts = [_images_in(listing, place, size) for place in range(len(listing.paths))]
        split = _joined(listing, parts, options)
        if len(parts) > 1:
            split = replace(split, x=kept_dark(np.stack([sized(image) for image in split.x])))
    split = _without_strays(split, listing, options)
    notes = _counted(split, listing, _count(len(split), "image"))
    return replace(split, notes=notes + split.notes + listing.notes)


def _images_in(listing: Listing, place: int, size: tuple[int, int] | None) -> Split:
    x, y = read_arrays(path := listing.paths[place])
    flattened = x.ndim == 2 and x.shape[1] in (784, 3072, size[0] * size[1] if size else 0)
    alone = (x.ndim == 2 and not flattened) or (x.ndim == 3 and x.shape[2] <= 4)
    try:
        if x.dtype.kind in "uif" and x.size and np.isfinite(x).all():
            white = white_level(x)
            if (x.dtype.name, white) != ("uint8", 255) and (x.dtype.kind, white) != ("f", 1):
                x = in_8_bits(x, white)
        return Split.numbered(check_images(kept_dark(x[None] if alone and y is None else x)), y)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _without_strays(split: Split, listing: Listing, options: Options) -> Split:
    """Leave out the few files that lie beside the classes' folders."""
    strays = {
        name for name, level in zip(listing.names, listing.levels, strict=True) if not level[1:]
    }
    if split.labels is None or not 0 < len(strays) < len(listing.names) / 2:
        return split
    blank = split.labels.astype(str) == ""
    if not options.labelled or not blank.any() or blank.all():
        return split
    left = some(split.ids[blank].tolist())
    listing.notes.append(f"Left out, since they are in no class's folder: {left}.")
    return split[np.flatnonzero(~blank)]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _counted(split: Split, listing: Listing, what: str) -> list[str]:
    files = f" ({len(listing.paths):,} files)" if len(listing.paths) > 1 else ""
    notes = [f"Read {what} from {listing.source}{files}."]
    if split.labels is not None and len(named := split.labels[split.labels.astype(str) != ""]):
        notes.append(f"Classes: {tally(named)}.")
    return notes


def _channels(sample: np.ndarray, names: list[str] | None) -> list[str]:
    return [f"Channels: {', '.join(names) if names else len(np.atleast_2d(sample))}."]
