"""The LightningDataModule that every data set extends."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from pplightning.data.batches import Batches, TrainingBatches
from pplightning.data.download import data_root
from pplightning.data.selection import centres, held_out, select
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.base import Inputs, Samples
from pplightning.registry import Spec, build


class Data(LightningDataModule, ABC):
    """A data set held in memory.

    `val_size` is a count, or a share of each class, and the split is the same for every seed.
    `shots` keeps that many training examples a class, by `selection`. `classes` keeps only those
    for training. `batch_size` is the global one, and an epoch has at least `epoch_batches`.
    """

    aliases: ClassVar[Mapping[str, str]] = {}  # other names that people use for the classes
    val_share: ClassVar[float] = 0.0  # without `val_size` and `shots`

    def __init__(
        self,
        seed: int = 0,
        root: str | os.PathLike[str] | None = None,
        batch_size: int = 128,
        val_size: float | None = None,
        shots: int | None = None,
        selection: str = "random",
        flip: bool = False,
        shift: int = 0,
        epoch_batches: int = 1,
        classes: Sequence[Any] | str | int | None = None,
    ) -> None:
        super().__init__()
        require_count("data.batch_size", batch_size)
        require_count("data.epoch_batches", epoch_batches)
        if val_size is None:
            val_size = self.val_share if shots is None else 0
        if not (isinstance(val_size, float) and 0 <= val_size < 1):
            require_count("data.val_size, unless it is a share below 1,", val_size, least=0)
        require_count("data.shift", shift, least=0)
        if shots is not None:
            require_count("data.shots", shots)
        self.seed, self.root = seed, data_root(root)
        self.batch_size, self.val_size = batch_size, val_size
        self.shots, self.selection = shots, selection
        self.flip, self.shift, self.epoch_batches = flip, shift, epoch_batches
        self.wanted = [classes] if isinstance(classes, str | int) else classes
        if self.wanted is not None and not len(self.wanted):
            raise InputError("data.classes names no class. For all of them, set it to null.")
        self._encode: Callable[[Tensor], Tensor] | None = None

    @abstractmethod
    def read_train(self) -> Split:
        """All labelled training data, before validation data is carved from it."""

    @abstractmethod
    def read_test(self) -> Split | None: ...

    @property
    @abstractmethod
    def inputs(self) -> Spec:
        """The preprocessing for a model of this data, fitted on `train` alone."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one sample in a batch."""
        return build(self.inputs, Inputs).shape

    @cached_property
    def _carved(self) -> tuple[Split, Split]:
        whole = self.read_train()
        if self.val_size >= len(whole):
            raise InputError(f"data.val_size={self.val_size} leaves none of {len(whole)} to train.")
        held = held_out(whole, self.val_size)
        return whole[np.flatnonzero(~held)], whole[np.flatnonzero(held)]

    @cached_property
    def train(self) -> Split:
        pool = self._carved[0]
        if self.wanted is not None:
            labels = np.array([] if pool.labels is None else pool.labels, str)
            wanted = [str(name) for name in self.wanted]
            for name in np.setdiff1d(wanted, labels)[:1].tolist():
                raise InputError(f"data.classes names {name!r}, which has no examples.")
            pool = pool[np.flatnonzero(np.isin(labels, wanted))]
        if self.shots is None:
            return pool
        return select(pool, self.shots, self.selection, self.seed, self.centres)

    def centres(self, group: Samples, count: int, seed: int) -> Samples:
        """The centres of `count` clusters of one class's examples."""
        return centres(group, count, seed)

    @property
    def val(self) -> Split:
        return self._carved[1]

    @cached_property
    def test(self) -> Split | None:
        return self.read_test()

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique([] if self.train.labels is None else self.train.labels)

    def encoded(self, encode: Callable[[Tensor], Tensor]) -> Self:
        """A copy whose loaders serve `encode` of the samples, computed once."""
        twin = copy.copy(self)
        twin._encode = encode
        return twin

    def tensors(self, split: Split) -> tuple[Tensor, Tensor]:
        """A split in the model's layout, and its class numbers. Images stay uint8."""
        inputs = build(self.inputs, Inputs)
        if not len(split):
            return torch.zeros(0, *inputs.shape), torch.zeros(0, dtype=torch.long)
        samples, _ = inputs.check(split.x)
        fits = isinstance(samples, np.ndarray) and samples.shape[1:] == (
            *inputs.shape[1:],
            inputs.shape[0],
        )
        if fits and isinstance(samples, np.ndarray) and samples.dtype == np.uint8:
            x = torch.from_numpy(samples).permute(0, 3, 1, 2)
        else:
            x = inputs.observe(samples).values
        y = torch.from_numpy(split.targets(self.classes))
        return (x, y) if split.labels is None or (y >= 0).all() else (x[y >= 0], y[y >= 0])

    def _source(self, split: Split) -> dict[str, Any]:
        x, y = self.tensors(split)
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else x.device
        x = x.to(device)
        return {
            "x": x if self._encode is None else self._encode(x),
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
            least=self.epoch_batches,
        )

    def val_dataloader(self) -> Batches:
        return Batches(**self._source(self.val), size=self.batch_size)

    def test_dataloader(self) -> Batches:
        if self.test is None:
            raise InputError("This data has no test split.")
        return Batches(**self._source(self.test), size=self.batch_size)

    def predict_dataloader(self) -> Batches:
        return self.test_dataloader()
