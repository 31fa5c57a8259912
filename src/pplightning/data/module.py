"""The LightningDataModule that every data set extends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from pplightning.data.batches import Batches, TrainingBatches
from pplightning.data.download import data_root
from pplightning.data.selection import centres, select
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.inputs.base import Inputs, Samples
from pplightning.registry import Spec, build


class Data(LightningDataModule, ABC):
    """A data set held in memory.

    The validation split is the same for every seed. `shots` keeps that many training examples a
    class, by `selection`. `classes` keeps only those for training. `batch_size` is the global one,
    and an epoch has at least `epoch_batches`.
    """

    aliases: ClassVar[Mapping[str, str]] = {}  # other names that people use for the classes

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
        epoch_batches: int = 1,
        classes: Sequence[Any] | None = None,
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
        self.flip, self.shift, self.epoch_batches = flip, shift, epoch_batches
        self.wanted = classes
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
        if self.wanted is not None:
            targets = pool.targets(np.array([str(name) for name in self.wanted]))
            for place, name in enumerate(self.wanted):
                if place not in targets:
                    raise InputError(f"data.classes names {name!r}, which has no examples.")
            pool = pool[np.flatnonzero(targets >= 0)]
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
        assert self.train.labels is not None
        return np.unique(self.train.labels)

    def tensors(self, split: Split) -> tuple[Tensor, Tensor]:
        """A split in the model's layout, and its class numbers. Images stay uint8."""
        inputs = build(self.inputs, Inputs)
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
        return (x, y) if (y >= 0).all() else (x[y >= 0], y[y >= 0])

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


def as_float(x: Tensor) -> Tensor:
    """A batch as the networks take it: uint8 pixels become floats in [0, 1]."""
    return x / 255 if x.dtype == torch.uint8 else x
