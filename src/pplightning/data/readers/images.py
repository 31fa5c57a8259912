"""A set of images, from image files or from arrays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pplightning.data.readers.arrays import read_arrays
from pplightning.data.readers.image_files import read_pages
from pplightning.data.readers.joining import counted, joined, summary, without_strays
from pplightning.data.readers.name_labels import labels_in_names
from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import Listing, Paths, find
from pplightning.data.split import Split
from pplightning.errors import InputError
from pplightning.inputs.images import check_images
from pplightning.inputs.white import in_8_bits, kept_dark, white_level

IMAGES = ("images", "arrays")

Sized = Callable[[np.ndarray], np.ndarray]  # reduces one image to as much of it as is kept


def read_images(
    paths: Paths,
    sized: Sized,
    options: Options | None = None,
    size: tuple[int, int] | None = None,
) -> Split:
    """Image files, each reduced by `sized` as it is read, or arrays.

    `size` is the (height, width) of a trained model, if there is one.
    """
    listing, options = find(paths, IMAGES), options or Options()
    if listing.format == "images":
        split = _from_files(listing, sized, options)
    else:
        parts = [_images_in(listing, place, size) for place in range(len(listing.paths))]
        split = joined(listing, parts, options)
        if len(parts) > 1:
            split = replace(split, x=kept_dark(np.stack([sized(image) for image in split.x])))
    split = without_strays(split, listing, options)
    notes = summary(split, listing, counted(len(split), "image"))
    return replace(split, notes=notes + split.notes + listing.notes)


def _images_in(listing: Listing, place: int, size: tuple[int, int] | None) -> Split:
    """The images in one array file of the listing."""
    x, y = read_arrays(path := listing.paths[place])
    # Flattened images, as in (n, 784), must be refused, and not read as one long image.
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


def _from_files(listing: Listing, sized: Sized, options: Options) -> Split:
    """Each image is `sized` as it is read, so a folder of photos stays small.

    Images of one type share a white level, so that a dark one stays darker than the others.
    """
    whites: dict[str, int] = {}
    first: list[list[tuple[str, np.ndarray | None]]] = []
    for path in listing.paths:
        first.append([])
        for page in read_pages(path):
            try:
                white = white_level(page)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            kind = "fractions" if page.dtype.kind == "f" and white == 1 else page.dtype.name
            whites[kind] = max(white, whites.get(kind, 1))
            first[-1].append((kind, sized(page) if (kind, white) == ("uint8", 255) else None))
    images, ids = [], []
    for path, name, pages in zip(listing.paths, listing.names, first, strict=True):
        done = [image for _, image in pages if image is not None]
        if len(done) < len(pages):  # read again, now that the white level is known
            again = zip(read_pages(path), pages, strict=True)
            done = [sized(in_8_bits(page, whites[kind])) for page, (kind, _) in again]
        images += [kept_dark(image[None])[0] for image in done]
        ids += [f"{name}#{page + 1}" for page in range(len(done))] if done[1:] else [name]
    notes = [
        f"In the images of {kind}, {white} counts as white."
        for kind, white in whites.items()
        if (kind, white) != ("uint8", 255)
    ]
    if len(images) > len(listing.paths):
        notes.append("Each page or frame of a file counts as an image.")
    named = labels_in_names(listing, options)
    labels = None if named is None else np.repeat(named, list(map(len, first)))
    alike = len({image.shape for image in images}) == 1
    return Split(np.stack(images) if alike else images, labels, np.array(ids), notes=notes)
