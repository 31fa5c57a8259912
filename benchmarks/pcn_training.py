"""Time to train PCX's MLP on MNIST, beside PCX: python benchmarks/pcn_training.py PYTHON

PYTHON is that of an environment with pcx installed. Both run on one core, and CPU time is counted.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from lightning import Callback, Trainer
from measuring import brief, publish, spread
from pcn_speed import BARE, in_pcx, on_one_core

import pplightning

GOAL, SIZES, SEEDS = 0.982, [128, 128, 128], (0, 1, 2)

# Chosen on 10,000 images that were held out of the training split.
OURS = {"published": False, "loss": "ce_energy", "label_smoothing": 0.1, "epochs": 6, "batch": 256}
OURS |= {"steps": 3, "state_rate": 0.02, "momentum": 0.5, "rate": 0.012, "weight_decay": 0.25}
# From L_PC_SE_mnist.yaml and L_PC_CE_mnist.yaml in PCX's repository.
_PUBLISHED = {"published": True, "epochs": 25, "batch": 128}
THEIRS = {
    "PCX, its settings for squared error": _PUBLISHED
    | {"loss": "se_energy", "steps": 8, "state_rate": 0.010535, "momentum": 0.65}
    | {"rate": 0.00029689, "weight_decay": 0.00035502},
    "PCX, its settings for cross-entropy": _PUBLISHED
    | {"loss": "ce_energy", "steps": 5, "state_rate": 0.018282, "momentum": 0.35}
    | {"rate": 0.00029959, "weight_decay": 0.0033142},
    "PCX, with our settings": OURS,
}


class UntilGoal(Callback):
    """Reads the test accuracy after each epoch, with the clock stopped."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.x, self.y, self.accuracies = x, y, list[float]()
        self.seconds, self.began = 0.0, time.process_time()

    @torch.no_grad()
    def on_train_epoch_end(self, trainer: Trainer, module: pplightning.PredictiveCoding) -> None:
        self.seconds += time.process_time() - self.began
        self.accuracies.append((module(self.x).argmax(1) == self.y).sum().item() / len(self.y))
        trainer.should_stop = self.accuracies[-1] >= GOAL
        self.began = time.process_time()


def ours(seed: int) -> dict:
    torch.manual_seed(seed)
    data = pplightning.MNIST(seed=seed, batch_size=OURS["batch"], val_size=0)
    data.tensors(data.train)  # reads the files before the clock starts
    module = pplightning.PredictiveCoding(
        {"part": "dense_stack", "hidden": SIZES},
        "pc",
        OURS["steps"],
        state_rate=OURS["state_rate"],
        state_momentum=OURS["momentum"],
        label_smoothing=OURS["label_smoothing"],
        shape=data.shape,
        classes=10,
        optimizer={"rate": OURS["rate"], "weight_decay": OURS["weight_decay"], "warmup": 0.1},
    )
    watch = UntilGoal(*data.tensors(data.test))
    Trainer(max_epochs=OURS["epochs"], limit_val_batches=0, callbacks=watch, **BARE).fit(
        module, data
    )
    return {"seconds": watch.seconds, "compiling": None, "accuracies": watch.accuracies}


def write_digits(file: Path) -> None:
    data, arrays = pplightning.MNIST(val_size=0), {}
    for name in ("train", "test"):
        x, y = data.tensors(getattr(data, name))
        arrays |= {f"{name}_x": x.flatten(1).numpy(), f"{name}_y": y.numpy()}
    np.savez(file, **arrays)


def row(name: str, runs: list[dict]) -> list[str]:
    def outcome(run: dict) -> str:
        spent = f"{brief(run['seconds'])}, {len(run['accuracies'])} epochs"
        return spent if run["accuracies"][-1] >= GOAL else f"not reached in {spent}"

    best = spread([max(run["accuracies"]) for run in runs], digits=2)
    compiling = runs[0]["compiling"] and statistics.median(run["compiling"] for run in runs)
    return [name, *map(outcome, runs), best, brief(compiling)]


def main(python: str) -> None:
    on_one_core()
    runs: dict[str, list[dict]] = {name: [] for name in ("Ours", *THEIRS)}
    with tempfile.TemporaryDirectory() as folder:
        write_digits(file := Path(folder) / "mnist.npz")
        for seed in SEEDS:  # the sides take turns, so that a slow spell slows them all
            runs["Ours"].append(ours(seed))
            common = {"file": str(file), "sizes": SIZES, "goal": GOAL, "seed": seed}
            for name, settings in THEIRS.items():
                runs[name].append(in_pcx(python, "training", settings=settings, **common))
    seeds = [f"Seed {seed}" for seed in SEEDS]
    header = [f"Time to {GOAL:.1%}", *seeds, "Best accuracy until then, %", "Compiling"]
    publish("pcn training", header, [row(name, found) for name, found in runs.items()])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
