"""The user's own sequences and images."""

from functools import cached_property
from typing import Any

import numpy as np

from pplightning.data.module import Data
from pplightning.data.readers import read_images, read_sequences
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.images import ImageInputs
from pplightning.inputs.sequences import SequenceInputs
from pplightning.registry import Spec, register


class Files(Data):
    """`train` names labelled examples and `test`, if given, more to score."""

    def __init__(self, train: str, test: str | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.train_path, self.test_path = train, test
        self.names: list[str] | None = None  # the channels to read, where a model has fixed them

    def read(self, path: str) -> Split:
        raise NotImplementedError

    def read_train(self) -> Split:
        split = self.read(self.train_path)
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


@register("sequences")
class Sequences(Files):
    def read(self, path: str) -> Split:
        split = read_sequences(path, self.names)
        self.names = self.names or split.channels
        return split

    @cached_property
    def inputs(self) -> Spec:
        return SequenceInputs.fitted(self.train.x, names=self.train.channels)


@register("images")
class Images(Files):
    """Brought to `size` × `size` pixels."""

    def __init__(self, size: int = 28, **settings: Any) -> None:
        super().__init__(**settings)
        require_count("data.size", size, least=8)
        self.size = size

    def read(self, path: str) -> Split:
        return read_images(path, ImageInputs([3, self.size, self.size]))

    @cached_property
    def inputs(self) -> Spec:
        return ImageInputs.fitted(self.train.x, self.size)
