"""What the training modules share: the step, its metrics and the optimiser."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import MeanMetric

from pplightning.data.batches import Batch, derive_seed
from pplightning.data.module import Data, as_float
from pplightning.errors import InputError, require_share
from pplightning.inference import Observation
from pplightning.models import storage
from pplightning.models.classifier import Classifier, Stored
from pplightning.registry import Spec, construct
from pplightning.report.content import Findings
from pplightning.training.optimizer import Optimizer


class Model(ABC):
    """What a `model` config builds, given the data. It holds the predictor that a run stores."""

    predictor: Stored


class DirectModel(Model):
    """A model without gradient steps: building it fits it."""

    def __init__(self) -> None:
        self.findings = Findings()


@dataclass(frozen=True)
class Losses:
    """One batch's means: `loss` is minimised and the other terms are logged beside it."""

    terms: dict[str, Tensor]
    logits: Tensor | None = None


class TrainedModel(LightningModule, Model):
    """Logs `train/` and `val/` `loss`, each of `terms`, and a classifier's `accuracy`, by epoch."""

    def __init__(
        self,
        predictor: Stored,
        data: Data,
        optimizer: Spec,
        terms: tuple[str, ...] = (),
        scored: bool = True,
    ) -> None:
        super().__init__()
        self.predictor, self.seed = predictor, data.seed
        self.settings = construct(Optimizer, optimizer)
        self.origin: Spec = {}  # stored with each checkpoint
        terms = ("loss", *terms) + ("accuracy",) * (scored and isinstance(predictor, Classifier))
        names = [f"{stage}/{term}" for stage in ("train", "val") for term in terms]
        self.metrics: Any = nn.ModuleDict({n: MeanMetric(nan_strategy="disable") for n in names})
        # The epoch's values by sample. Updating a metric at each step would slow the small models.
        self._pending: dict[str, list[Tensor]] = defaultdict(list)
        self._stages: set[str] = set()  # those with metrics that are not logged yet

    @abstractmethod
    def losses(self, x: Tensor, y: Tensor) -> Losses: ...

    def _step(self, stage: str, batch: Batch) -> Tensor:
        self._stages.add(stage)
        losses = self.losses(as_float(batch.x), batch.y)
        if count := len(batch.y):  # a rank's part of the last batch may be empty
            for name, value in losses.terms.items():
                self._pending[f"{stage}/{name}"].append(value.detach().expand(count))
            if losses.logits is not None:
                self._pending[f"{stage}/accuracy"].append(losses.logits.argmax(1) == batch.y)
        return losses.terms["loss"]

    def _reseed(self, *keys: int) -> None:
        """Noise depends on seed, step and rank alone, so a resumed run draws what it would have."""
        seed = derive_seed(self.seed, self.global_rank, *keys)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def training_step(self, batch: Batch, index: int) -> Tensor:
        step = self.global_step
        self._reseed(0, step)
        loss = self._step("train", batch)
        if (step + 1) % max(1, self.trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            self._require_finite("train/loss", loss.item())
            self.log("step/loss", loss)
        return loss if batch.share == 1 else loss * batch.share

    def validation_step(self, batch: Batch, index: int) -> None:
        self._reseed(1, index)
        self._step("val", batch)

    def predict_step(self, batch: Batch, index: int) -> Tensor:
        """Class probabilities by the model's own inference."""
        assert isinstance(self.predictor, Classifier)
        with self.predictor.evaluating():
            return self.predictor.read(Observation(as_float(batch.x))).probabilities

    def on_train_epoch_end(self) -> None:
        if self._stages:  # no callback has asked for the metrics
            self.close_epoch()

    def close_epoch(self) -> dict[str, float]:
        """Log, return and reset the epoch's metrics, over all ranks."""
        values, stages, self._stages = {}, tuple(self._stages), set()
        for name, metric in self.metrics.items():
            if name.startswith(stages):
                if batches := self._pending.pop(name, None):
                    metric.update(torch.cat(batches).float())
                values[name] = metric.compute().item()
                metric.reset()
                self._require_finite(name, values[name])
                self.log(name, values[name])
        return values

    def _require_finite(self, name: str, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"The loss is not finite: {name} is {value} at step {self.global_step}. "
                f"Try a model.optimizer.rate under {self.settings.rate}."
            )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        settings = self.settings
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        halved = self.trainer.precision == "bf16-mixed"
        optimizer = settings.on(trained, torch.bfloat16 if halved else torch.float32)
        factor = partial(settings.factor, steps=int(self.trainer.estimated_stepping_batches))
        # A lambda, unlike a partial, is not stored: a resumed run may have more epochs.
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.settings.clip is not None:
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.clip)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(storage.header(self.predictor, self.origin))


def classification(logits: Tensor, y: Tensor, label_smoothing: float) -> Losses:
    require_share("model.label_smoothing", label_smoothing)
    loss = functional.cross_entropy(logits.float(), y, label_smoothing=label_smoothing)
    return Losses({"loss": loss}, logits)
