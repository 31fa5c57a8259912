"""The LightningDataModule that every data set extends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from pplightning.data.batches import Batches, TrainingBatches
from pplightning.data.download import data_root
from pplightning.data.selection import Distance, select
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.predictors.inputs import Inputs
from pplightning.registry import Spec, build


class Data(LightningDataModule, ABC):
    """A data set held in memory.

    The validation split is the same for every seed. `shots` keeps that many training examples a
    class, by `selection`. `batch_size` is the global one.
    """

    aliases: ClassVar[Mapping[str, str]] = {}  # other names that people use for the classes
    distance: ClassVar[Distance] = "euclidean"

    def __init__(
        self,
        seed: int = 0,
        root: str | None = None,
        batch_size: int = 128,
        val_size: int = 0,
        shots: int | None = None,
        selection: str = "random",
        flip: bool = False,
        shift: int = 0,
    ) -> None:
        super().__init__()
        require_count("data.batch_size", batch_size)
        require_count("data.val_size", val_size, least=0)
        require_count("data.shift", shift, least=0)
        if shots is not None:
            require_count("data.shots", shots)
        self.seed, self.root = seed, data_root(root)
        self.batch_size, self.val_size = batch_size, val_size
        self.shots, self.selection = shots, selection
        self.flip, self.shift = flip, shift
        # A model that trains on something derived from the samples sets this to derive it once.
        self.encode: Callable[[Tensor], Tensor] | None = None

    @abstractmethod
    def read_train(self) -> Split:
        """All labelled training data, before validation data is carved from it."""

    @abstractmethod
    def read_test(self) -> Split | None: ...

    @property
    @abstractmethod
    def inputs(self) -> Spec:
        """The preprocessing for a model of this data, fitted on `train` alone."""

    @cached_property
    def _carved(self) -> tuple[Split, Split]:
        whole = self.read_train()
        if self.val_size >= len(whole):
            raise InputError(f"data.val_size={self.val_size} leaves none of {len(whole)} to train.")
        order = np.random.default_rng(0).permutation(len(whole))
        train, val = whole[np.sort(order[self.val_size :])], whole[np.sort(order[: self.val_size])]
        return train, val

    @cached_property
    def train(self) -> Split:
        pool = self._carved[0]
        if self.shots is None:
            return pool
        return select(pool, self.shots, self.selection, self.distance, self.seed)

    @property
    def val(self) -> Split:
        return self._carved[1]

    @cached_property
    def test(self) -> Split | None:
        return self.read_test()

    @cached_property
    def classes(self) -> np.ndarray:
        assert self.train.labels is not None
        return np.unique(self.train.labels)

    def tensors(self, split: Split) -> tuple[Tensor, Tensor]:
        """A split in the model's layout, and its class numbers. Images stay uint8."""
        inputs = build(self.inputs, Inputs)
        samples, _ = inputs.check(split.x)
        if isinstance(samples, np.ndarray) and samples.dtype == np.uint8 and len(inputs.shape) == 3:
            x = torch.from_numpy(samples).permute(0, 3, 1, 2)
        else:
            x = inputs.observe(samples).values
        return x, torch.from_numpy(split.targets(self.classes))

    def _source(self, split: Split) -> dict[str, Any]:
        x, y = self.tensors(split)
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else x.device
        x = x.to(device)
        return {
            "x": x if self.encode is None else self.encode(x),
            "y": y.to(device),
            "rank": trainer.global_rank if trainer else 0,
            "ranks": trainer.world_size if trainer else 1,
        }

    def train_dataloader(self) -> Batches:
        source = self._source(self.train)
        if self.batch_size < source["ranks"]:
            raise InputError(f"data.batch_size={self.batch_size} is less than one a device.")
        if (self.flip or self.shift) and source["x"].ndim != 4:
            raise InputError("data.flip and data.shift need a model that trains on images.")
        return TrainingBatches(
            **source,
            size=self.batch_size,
            seed=self.seed,
            epoch=lambda: self.trainer.current_epoch if self.trainer else 0,
            flip=self.flip,
            shift=self.shift,
        )

    def val_dataloader(self) -> Batches:
        return Batches(**self._source(self.val), size=self.batch_size)

    def test_dataloader(self) -> Batches:
        if self.test is None:
            raise InputError("This data has no test split.")
        return Batches(**self._source(self.test), size=self.batch_size)

    def predict_dataloader(self) -> Batches:
        return self.test_dataloader()


def as_float(x: Tensor) -> Tensor:
    """A batch as the networks take it: uint8 pixels become floats in [0, 1]."""
    return x / 255 if x.dtype == torch.uint8 else x
