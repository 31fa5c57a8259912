"""The user's own sequences and images."""

from functools import cached_property
from typing import Any

import numpy as np

from pplightning.data.module import Data
from pplightning.data.readers import existing, read_images, read_sequences
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.images import ImageInputs
from pplightning.inputs.sequences import SequenceInputs
from pplightning.registry import Spec, register


@register("files")
class Files(Data):
    """`train` names examples and `test`, if given, more to score: images or sequences.

    Images are brought to `size` × `size` pixels; None chooses a size that suits them. With
    `labelled` off, the examples need no labels.
    """

    kind: str | None = None

    def __init__(
        self,
        train: str,
        test: str | None = None,
        size: int | None = None,
        labelled: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if size is not None:
            require_count("data.size", size, least=8)
        self.train_path, self.test_path = train, test
        self.size, self.labelled = size or 32, labelled
        self.names: list[str] | None = None  # the channels to read, where a model has fixed them
        self.kind = self.kind or ("images" if existing(train).is_dir() else "sequences")

    def read(self, path: str) -> Split:
        if self.kind == "images":
            return read_images(path, ImageInputs([3, self.size, self.size]))
        split = read_sequences(path, self.names)
        self.names = self.names or split.channels
        return split

    def read_train(self) -> Split:
        split = self.read(self.train_path)
        if not self.labelled and split.labels is None:
            return split
        if split.labels is None:
            raise InputError(
                f"{self.train_path} has no labels. They go in a column `label`, in an .npz's array "
                "`y`, or in the names of one sub-folder a class, with no image outside them."
            )
        for blank in np.flatnonzero(split.labels.astype(str) == "")[:1]:
            raise InputError(f"{self.train_path}: the sequence {split.ids[blank]} has no label.")
        return split

    def read_test(self) -> Split | None:
        return None if self.test_path is None else self.read(self.test_path)

    @cached_property
    def inputs(self) -> Spec:
        if self.kind == "images":
            return ImageInputs.fitted(self.train.x, self.size)
        return SequenceInputs.fitted(self.train.x, names=self.train.channels)


@register("sequences")
class Sequences(Files):
    kind = "sequences"


@register("images")
class Images(Files):
    kind = "images"
