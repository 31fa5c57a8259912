"""Saving a run after every epoch, so that no stop loses more than one."""

from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import CheckpointIO

from pplightning.files import write_csv
from pplightning.models import storage


class SafeCheckpointIO(CheckpointIO):
    """Writes whole files or none, and reads without running code."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        storage.write(checkpoint, Path(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return storage.read(path)

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


class EpochRecorder(Callback):
    """Keeps `history.csv`, `best.ckpt` and `last.ckpt`.

    The best epoch has the highest validation accuracy, or else the lowest validation loss; without
    validation it is the latest. `best.ckpt` is written first: after a stop between the two files,
    the epoch is simply repeated.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]

    @property
    def best(self) -> dict[str, float]:
        validated = [row for row in self.history if "val/loss" in row]
        if not validated:
            return self.history[-1]
        return max(validated, key=lambda row: (row.get("val/accuracy", 0), -row["val/loss"]))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        row = {"epoch": trainer.current_epoch + 1} | pl_module.close_epoch()  # type: ignore[operator]
        self.history.append(row)
        if self.best is row:
            trainer.save_checkpoint(self.folder / "checkpoints" / "best.ckpt", weights_only=True)
        trainer.save_checkpoint(self.folder / "checkpoints" / "last.ckpt", weights_only=False)
        if trainer.is_global_zero:
            columns = list({name: None for past in self.history for name in past})
            rows = ([past.get(name) for name in columns] for past in self.history)
            write_csv(self.folder / "history.csv", columns, rows)
