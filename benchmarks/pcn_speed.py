"""A training step of rule=pc beside PCX's: python benchmarks/pcn_speed.py PYTHON

PYTHON is that of an environment with pcx installed. Both run on one core, and CPU time is counted.
"""

import json
import logging
import os
import statistics
import subprocess
import sys
import time
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from measuring import brief, publish
from torch import nn

import pplightning
from pplightning.runs.hardware import keep_freed_memory

BARE = {"accelerator": "cpu", "logger": False} | dict.fromkeys(
    ("enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False
)
# PCX's own networks and settings.
CASES = {
    "VGG5, 7 steps": {"shape": [3, 32, 32], "sizes": [128, 256, 512, 512], "repeats": 2}
    | {"steps": 7, "rate": 0.03, "momentum": 0.5, "batch": 128},
    "MLP 784-128-128-128-10, 8 steps": {"shape": [784], "sizes": [128] * 3, "repeats": 90}
    | {"steps": 8, "rate": 0.01, "momentum": 0.65, "batch": 128},
}


class Clock(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *_: object) -> None:
        self.ends.append(time.process_time())


def network(shape: list[int], sizes: list[int]) -> nn.Sequential:
    pairs = pairwise([shape[0], *sizes])
    if len(shape) == 1:
        blocks = [nn.Sequential(nn.Linear(*pair), nn.GELU()) for pair in pairs]
        return nn.Sequential(*blocks, nn.Linear(sizes[-1], 10))
    blocks = [nn.Sequential(nn.Conv2d(*p, 3, padding=1), nn.GELU(), nn.MaxPool2d(2)) for p in pairs]
    last = nn.Linear(sizes[-1] * (shape[-1] >> len(sizes)) ** 2, 10)
    return nn.Sequential(*blocks, nn.Sequential(nn.Flatten(), last))


def ours(case: dict, precision: str) -> float:
    """Under a Trainer, with everything that a step logs."""
    torch.manual_seed(0)
    settings = {"state_rate": case["rate"], "state_momentum": case["momentum"]}
    module = pplightning.PredictiveCoding(
        network(case["shape"], case["sizes"]), "pc", case["steps"], **settings
    )
    batch = torch.rand(case["batch"], *case["shape"]), torch.randint(10, (case["batch"],))
    clock, steps = Clock(), case["repeats"] + 1
    trainer = Trainer(precision=precision, max_steps=steps, callbacks=clock, **BARE)
    trainer.fit(module, torch.utils.data.DataLoader([batch] * steps, batch_size=None))
    return statistics.median(end - start for start, end in pairwise(clock.ends))


def in_pcx(python: str, function: str, **arguments: object) -> Any:
    """Call a function of pcx_peer.py."""
    command = [python, Path(__file__).with_name("pcx_peer.py"), function, json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def on_one_core() -> None:
    """For this process and those that it starts."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    keep_freed_memory()  # as train.py does
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")


def main(python: str) -> None:
    on_one_core()
    rows = []
    for name, case in CASES.items():
        peer = in_pcx(python, "step_seconds", **case)
        times = [ours(case, p) for p in ("32-true", "bf16-mixed")]
        rows.append([name, brief(peer), *(f"{brief(t)} ({peer / t:.2g}×)" for t in times)])
    publish(
        "pcn speed", ["A step on 128 samples", "PCX, float32", "Ours, float32", "Ours, bf16"], rows
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
