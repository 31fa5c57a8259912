"""Reading the files that a user points at. docs/files.md lists the layouts.

`paths` finds the files, `images` and `sequences` read them, and `name_labels` finds the classes in
their names. Text tables have so many layouts that they have the package `tabular` to themselves.
"""

from dataclasses import replace
from typing import Any

from pplightning.data.readers.images import read_images
from pplightning.data.readers.options import Options
from pplightning.data.readers.paths import Paths, scored_split, splits
from pplightning.data.readers.sequences import options_for, read_recordings, read_sequences
from pplightning.data.split import Split
from pplightning.inputs.base import Inputs
from pplightning.inputs.images import ImageInputs

__all__ = ["read_images", "read_recordings", "read_samples", "read_sequences"]


def read_samples(paths: Paths, inputs: Inputs, **settings: Any) -> Split:
    """Read samples for a trained model with these `inputs`. The `settings` are `Options`'s."""
    notes = []
    if parts := splits(paths):
        paths = scored_split(parts) or parts["train"]
        notes.append(f"Of the splits in {paths.parent}, only {paths.name} was read.")
    if isinstance(inputs, ImageInputs):
        size = (inputs.height, inputs.width)
        split = read_images(paths, inputs.kept, Options(**settings), size)
        notes.append(f"The model sees them {inputs.how_seen}.")
    else:
        split = read_sequences(paths, options_for(inputs, settings))
    return replace(split, notes=split.notes + notes)
