"""The classes that the names of files and folders give."""

import re
import unicodedata

from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import Listing
from pplightning.errors import InputError

_NUMBERED = re.compile(r"[-_ ]*\(?\d+\)?$")  # the end of circle_01 or of circle (2)


def labels_in_names(listing: Listing, options: Options, many: bool = False) -> list[str] | None:
    """Each file's class, from its folder or else from its name. None if the names give no classes.

    A file that lies beside the classes' folders gets "". `many` says that each file holds several
    samples, so that a whole name such as `punch.csv` is likely to be a class.
    """
    if options.label is False:
        return None
    levels, parent = listing.levels, None
    if options.level is not None:
        if not 0 < options.level <= min(map(len, levels)):
            raise InputError(f"data.label={options.label} is deeper than {listing.names[0]}.")
        if options.level < max(map(len, levels)):
            return _tidy([level[options.level - 1] for level in levels])
        return _by_name([level[-1] for level in levels], plain=True)
    # Skip the folders that all files share. The last of them is the class if nothing else is.
    while min(map(len, levels)) > 1 and len({level[0] for level in levels}) == 1:
        parent, levels = levels[0][0], [level[1:] for level in levels]
    stems, images = [level[-1] for level in levels], listing.format == "images"
    dotted = all("." in stem for stem in stems)
    # The files are all in one folder, so only their own names can tell classes apart.
    if max(map(len, levels)) == 1:
        plain = many or (options.labelled and parent is None)
        named = _by_name(stems, plain, many) if dotted or not images else None
        if images and named and not 1 < len(set(named)) < len(named):
            named = None
        if parent is not None and len(set(named or ())) < 2:
            return _tidy([parent] * len(stems))
        return named
    folders = [level[0] if len(level) > 1 else "" for level in levels]
    if not options.labelled:
        return _tidy(folders) if all(folders) else None
    inner = _by_name(stems, many) if dotted or many else None
    inner = [level[1] for level in levels] if min(map(len, levels)) > 2 else inner
    # If the same names come again in each folder, as in person/class/take, either level could be
    # the class.
    if inner and 1 < len(set(inner)) < len(set(zip(folders, inner, strict=True))):
        depth = len(listing.levels[0]) - len(levels[0])
        raise InputError(
            f"In {listing.source}, the class of {listing.names[0]} could be {folders[0]!r} or "
            f"{inner[0]!r}. Choose with data.label=/{depth + 1} or data.label=/{depth + 2}."
        )
    return _tidy(folders)


def _by_name(stems: list[str], plain: bool, many: bool = False) -> list[str] | None:
    """The classes in files' names: `circle.anything` and `circle_01` are both of the class circle.

    With `plain`, a name with neither a dot nor a number is a class too.
    """
    heads = [stem.partition(".")[0] for stem in stems]
    if all("." in stem for stem in stems):
        return _tidy(heads)
    bases = [_NUMBERED.sub("", head) for head in heads]
    numbered = [base != head for base, head in zip(bases, heads, strict=True)]
    if all(bases) and len(set(bases)) > 1 and (all(numbered) or (any(numbered) and not many)):
        return _tidy(bases)
    return _tidy(heads) if plain and (many or not any(numbered)) else None


def _tidy(labels: list[str]) -> list[str]:
    """Join letters and their accents, which macOS stores apart in a file's name."""
    return [unicodedata.normalize("NFC", label) for label in labels]
