"""Making one split of what several files hold, and saying what is in it."""

import numpy as np

from pplightning.data.readers.name_labels import labels_in_names
from pplightning.data.readers.options import Options, some
from pplightning.data.readers.paths import Listing
from pplightning.data.split import Split, tally


def joined(listing: Listing, parts: list[Split], options: Options) -> Split:
    """One split from those of several files. Labels in the files come before their names'."""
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


def without_strays(split: Split, listing: Listing, options: Options) -> Split:
    """Leave out files that lie beside the classes' folders, if they are the fewer."""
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def summary(split: Split, listing: Listing, what: str) -> list[str]:
    """The notes that say `what` was read from where, and how many samples each class has."""
    files = f" ({len(listing.paths):,} files)" if len(listing.paths) > 1 else ""
    notes = [f"Read {what} from {listing.source}{files}."]
    if split.labels is not None and len(named := split.labels[split.labels.astype(str) != ""]):
        notes.append(f"Classes: {tally(named)}.")
    return notes
