"""The LightningModule that every method extends."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional

from pplightning.data.batches import as_float, derive_seed
from pplightning.data.module import Data
from pplightning.errors import InputError, require_share
from pplightning.inference import Observation
from pplightning.models import storage
from pplightning.models.classifier import Classifier
from pplightning.models.stored import Stored
from pplightning.registry import Spec, construct, find
from pplightning.report.content import Findings
from pplightning.training.batches import check_batch, seeded, unpack
from pplightning.training.metrics import EpochMetrics
from pplightning.training.optimizer import Optimizer
from pplightning.training.specs import completed, plain

Shape = Sequence[int] | Spec  # of one sample, or a Data's `inputs`, which add its preprocessing
Classes = int | Sequence[Any]  # how many, or their names

_UNSET_EPOCHS = 1000  # what Lightning makes of a Trainer without max_epochs


class Model(ABC):
    """What a `model` config builds: the `predictor` that a run stores, and the way to fit it."""

    predictor: Stored
    findings: Findings  # what the run's report says about the fit

    @classmethod
    def for_data(cls, data: Data, **settings: Any) -> Self:
        """Build it with whichever of `shape`, `classes` and `data` its constructor takes."""
        taken = inspect.signature(cls).parameters
        offered: Spec = {"data": data} if "data" in taken else {}
        if "shape" in taken:
            offered["shape"] = data.inputs
        if "classes" in taken:
            offered["classes"] = data.classes.tolist()
        return construct(cls, settings | offered)


def build_model(spec: Spec, data: Data, **extras: Any) -> Model:
    """The model that a config describes."""
    part = find(spec, Model)
    return part.for_data(data, **{k: v for k, v in spec.items() if k != "part"}, **extras)


class DirectModel(Model):
    """A model without gradient steps, which its constructor fits."""

    def __init__(self) -> None:
        self.findings = Findings()


@dataclass(frozen=True)
class Losses:
    """One batch's means: `loss` is minimised and the other terms are logged beside it."""

    terms: dict[str, Tensor]
    logits: Tensor | None = None  # (batch, class), for the accuracy


class TrainedModel(LightningModule, Model):
    """Trains a predictor under any Trainer. A method adds a constructor and `losses`.

    `predictor` is a stored model or its spec, where `inputs` may be a shape and `classes` a count.
    `optimizer` holds `Optimizer`'s settings. Call `save_hyperparameters` in your constructor, for
    `load_from_checkpoint`; `pplightning.load` needs the spec alone.

    Each epoch logs `train/`, `val/` or `test/` and each term, and a classifier's `accuracy`. The
    noise in `losses` depends on `seed`, step and rank alone, so that a resumed fit draws what it
    would have, and the global random state is left as it was.
    """

    def __init__(self, predictor: Stored | Spec, optimizer: Spec | None = None) -> None:
        super().__init__()
        if not isinstance(predictor, Stored):
            predictor = storage.create(completed(predictor), Stored)
        self.predictor, self.findings = predictor, Findings()
        self.settings = construct(Optimizer, optimizer or {})
        self.seed = torch.initial_seed()
        self.origin: Spec = {}  # stored with each checkpoint
        self._metrics = EpochMetrics()
        self._validated: dict[str, float] = {}

    @abstractmethod
    def losses(self, x: Tensor, y: Tensor) -> Losses:
        """(batch, *shape) floats and (batch,) class numbers, which are −1 without labels."""

    def forward(self, x: Tensor) -> Tensor:
        """A classifier's logits: (batch, *shape) → (batch, class)."""
        return self.probabilities(x).clamp(min=torch.finfo(torch.float32).tiny).log()

    def probabilities(self, x: Tensor) -> Tensor:
        """(batch, class), by the classifier's own inference."""
        assert isinstance(self.predictor, Classifier)
        with self.predictor.evaluating():
            observed = self.predictor.prepared(Observation(as_float(x)))
            return self.predictor.read(observed).probabilities

    def for_run(self, data: Data) -> Data:
        """The data that train.py fits on. A model may return a copy that is quicker to use."""
        return data

    def check(self, x: Tensor, y: Tensor) -> None:
        """Refuse a batch that is not what the predictor takes. Only an epoch's first is checked."""
        check_batch(self.predictor, x, y)

    def _step(self, stage: str, batch: Any, index: int, *keys: int) -> Tensor:
        """One batch's loss, with its metrics recorded. `keys` choose the seed of its noise."""
        x, y = unpack(batch, self.dtype)
        if index == 0:
            self.check(x, y)
        with seeded(derive_seed(self.seed, self.global_rank, *keys), self.device):
            losses = self.losses(x, y)
        scores = losses.logits
        # A test is always scored by full inference, and so is a validation that has no logits.
        judged = stage == "test" or (stage == "val" and scores is None)
        if judged and isinstance(self.predictor, Classifier):
            none = x.new_zeros(0, len(self.predictor.classes))  # a rank's part may be empty
            scores = self.probabilities(x) if len(x) else none
        if not self.trainer.sanity_checking:
            self._metrics.add(stage, losses.terms, scores, y)
        return losses.terms["loss"]

    def training_step(self, batch: Any, index: int) -> Tensor:
        step, trainer = self.global_step, self.trainer
        # Each batch that a step accumulates gets an even key, and evaluation gets the key 1.
        loss = self._step("train", batch, index, index % trainer.accumulate_grad_batches * 2, step)
        if (step + 1) % max(1, trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            self._require_finite("train/loss", loss.item())
            self.log("step/loss", loss, prog_bar=True)
        share = getattr(trainer.train_dataloader, "share", 1)
        return loss if share == 1 else loss * share

    def validation_step(self, batch: Any, index: int) -> None:
        self._step("val", batch, index, 1, index)

    def test_step(self, batch: Any, index: int) -> None:
        self._step("test", batch, index, 1, index)

    def predict_step(self, batch: Any, index: int) -> Tensor:
        """A classifier's probabilities, or any other model's `forward`."""
        x = unpack(batch, self.dtype)[0]
        return self.probabilities(x) if isinstance(self.predictor, Classifier) else self(x)

    def on_train_epoch_start(self) -> None:
        self._metrics = EpochMetrics()  # an interrupted fit may have left some

    def on_validation_epoch_end(self) -> None:
        self._validated = self._log_epoch("val")

    def on_test_epoch_end(self) -> None:
        self._log_epoch("test")

    def on_train_epoch_end(self) -> None:
        if self._metrics.holds("train"):  # no callback has asked for them
            self.close_epoch()

    def close_epoch(self) -> dict[str, float]:
        """Log the epoch's training metrics, and return them with those of its validation."""
        validated, self._validated = self._validated, {}
        return self._log_epoch("train") | validated

    def _log_epoch(self, stage: str) -> dict[str, float]:
        values = self._metrics.close(stage, self.device)
        for name, value in values.items():
            self._require_finite(name, value)
            shown = name in ("val/loss", "val/accuracy")
            # The ranks already agree, so the maximum changes nothing and Lightning does not warn.
            self.log(name, value, prog_bar=shown, sync_dist=True, reduce_fx="max")
        return values

    def _require_finite(self, name: str, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"The loss is not finite: {name} is {value} at step {self.global_step}. "
                f"Try a model.optimizer.rate under {self.settings.rate}."
            )

    @property
    def open_ended(self) -> bool:
        """True if the Trainer was not told when to stop, so that no schedule can end with it."""
        trainer = self.trainer
        unset = trainer.max_epochs == _UNSET_EPOCHS and trainer.max_steps == -1
        return unset or not 0 <= trainer.estimated_stepping_batches < math.inf

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        halved = self.trainer.precision == "bf16-mixed"
        optimizer = self.settings.on(trained, torch.bfloat16 if halved else torch.float32)
        steps = None if self.open_ended else int(self.trainer.estimated_stepping_batches)
        factor = partial(self.settings.factor, steps=steps)
        # A lambda, unlike a partial, is not stored: a resumed run may have more epochs.
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.settings.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.clip)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(storage.header(self.predictor, self.origin), seed=self.seed)
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = plain(self.hparams)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.seed = checkpoint.get("seed", self.seed)


def classification(logits: Tensor, y: Tensor, label_smoothing: float = 0.0) -> Losses:
    """The cross-entropy, with the logits for the accuracy."""
    require_share("model.label_smoothing", label_smoothing)
    loss = functional.cross_entropy(logits.float(), y, label_smoothing=label_smoothing)
    return Losses({"loss": loss}, logits)
