"""One progress bar for a whole stage."""

from typing import Any

from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pplightning.report.content import format_metric
from pplightning.runs.checkpoints import EpochRecorder

_SHOWN = ("train/loss", "val/loss", "val/accuracy")


class StageProgress(Callback):
    """In a log file, where a bar cannot move, each epoch gets a line as well."""

    def __init__(self, name: str, recorder: EpochRecorder) -> None:
        self.name, self.recorder = name, recorder
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            refresh_per_second=4,
        )

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total = trainer.estimated_stepping_batches
        self.task = self.bar.add_task(self.name, total=total, completed=trainer.global_step)
        self.bar.start()

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self.bar.advance(self.task)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        row = self.recorder.history[-1]
        epoch = f"{self.name} {row['epoch']}/{trainer.max_epochs}"
        values = [f"{name} {format_metric(name, row[name])}" for name in _SHOWN if name in row]
        self.bar.update(self.task, description=f"{epoch}  {values[-1]}")
        if not self.bar.console.is_terminal:
            print("  ".join([epoch, *values]), flush=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.stop()

    def on_exception(self, *args: Any, **kwargs: Any) -> None:
        if self.bar.live.is_started:
            self.bar.stop()
