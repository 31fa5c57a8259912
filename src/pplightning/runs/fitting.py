"""Fitting one stage of a run with Lightning."""

import logging
import os
import warnings
from pathlib import Path

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment

from pplightning import ranks
from pplightning.data.module import Data
from pplightning.errors import InputError, require_count
from pplightning.models import storage
from pplightning.registry import Spec
from pplightning.runs import hardware
from pplightning.runs.checkpoints import EpochRecorder, SafeCheckpointIO
from pplightning.runs.progress import StageProgress
from pplightning.runs.session import Session
from pplightning.runs.signals import stop_on_signals
from pplightning.training.module import TrainedModel

_EXPECTED_WARNINGS = (
    ".*LeafSpec.*",
    "The number of training batches",  # is below the logging interval
    "Found .* in eval mode at the start of training",  # a frozen first stage
    "The `srun` command is available",
    "Grad strides do not match bucket view strides",
)


class _OwnSignals(Callback):
    """Puts our signal handlers back, since Lightning's exit with 0 on SIGTERM and can hang."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        stop_on_signals()


def fit(
    session: Session, module: TrainedModel, data: Data, folder: Path, settings: Spec, stage: str
) -> EpochRecorder:
    """Train to the last epoch, from `last.ckpt` if the folder has one."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    for message in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", message)
    recorder = EpochRecorder(folder)
    if data.shots is not None or not len(data.val):
        # A few-shot fit may take nothing from other labelled data, not even when to stop.
        settings = settings | {"limit_val_batches": 0}
    trainer = _trainer(session, folder, settings, stage, recorder)
    last = folder / "checkpoints" / "last.ckpt"
    resumable = ranks.from_first(last.is_file())
    if resumable and (done := storage.read(last)["epoch"] + 1) > settings["max_epochs"]:
        raise InputError(
            f"This run has already trained for {done} epochs, so trainer.max_epochs cannot be "
            f"{settings['max_epochs']}."
        )
    trainer.fit(module, datamodule=data, ckpt_path=last if resumable else None, weights_only=True)
    if not recorder.history:
        raise InputError("The trainer's settings leave no batch to train on.")
    return recorder


def _trainer(
    session: Session, folder: Path, settings: Spec, stage: str, recorder: EpochRecorder
) -> Trainer:
    require_count("trainer.max_epochs", settings["max_epochs"])
    several, device = ranks.count() > 1, session.device
    local = int(os.environ["LOCAL_WORLD_SIZE"]) if several else 1
    callbacks: list[Callback] = [recorder, _OwnSignals()]
    if settings["enable_progress_bar"] and ranks.rank() == 0:
        callbacks.append(StageProgress(stage or "epoch", recorder))
    chosen: Spec = {
        "enable_progress_bar": False,
        "accelerator": device.type,
        "devices": local,
        "num_nodes": ranks.count() // local,
        "strategy": settings.get("strategy", "ddp") if several else "auto",
        "precision": hardware.precision(settings["precision"], device),
    }
    try:
        return Trainer(
            **(settings | chosen),
            default_root_dir=folder,
            logger=session.tracker.lightning_logger(stage) or False,
            callbacks=callbacks,
            plugins=[
                SafeCheckpointIO(),
                TorchElasticEnvironment() if several else LightningEnvironment(),
            ],
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_autolog_hparams=False,  # the tracker has the whole config
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"Wrong trainer settings: {error}") from None
