"""EGEM's speed beside plain PyTorch, in one run: python benchmarks/egem_speed.py"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from measuring import ROOT, brief, medians, publish
from plain import Expert, at_its_best, expert_errors, unstacked
from torch import Tensor

import pplightning
from pplightning.data.split import Split
from pplightning.runs.hardware import keep_freed_memory

PAPER_TRAINING_STEPS, TIMED_TRAINING_STEPS = 40_000, 2_000


def plain_training(exemplars: Tensor) -> None:
    expert = Expert()
    optimizer = torch.optim.Adam(expert.parameters(), 0.01, fused=True)
    for step in range(TIMED_TRAINING_STEPS):
        code = (torch.eye(4)[step % 4] + 0.1 * torch.randn(4)).clamp(0, 1)
        optimizer.zero_grad()
        (expert(code[None])[:, 0] - exemplars[step % 4].T).square().mean().backward()
        optimizer.step()


def train(folder: Path, experiment: str = "egem_characters") -> Path:
    run = Path(tempfile.mkdtemp(dir=folder))
    settings = [f"experiment={experiment}", "score=[]", "report=false", f"hydra.run.dir={run}"]
    subprocess.run([sys.executable, ROOT / "train.py", *settings], check=True, capture_output=True)
    return run


def row(work: str, ours: float, theirs: float, same: str = "") -> list[str]:
    return [work, brief(ours), brief(theirs), f"{theirs / ours:.1f}×", same]


def predicting(models: dict[str, Any], test: Split) -> list[list[str]]:
    """A row for each model. They have the same experts, so one plain inference serves them all."""
    x = test[np.random.default_rng(0).permutation(len(test))[:512]].x
    first, *_ = models.values()
    experts = unstacked(first.generator.lstm, *first.inputs.shape)
    batched = at_its_best(experts, torch.cat([chunk.values for chunk in first.observe(x)]))
    found = {name: model.predict(x) for name, model in models.items()}
    theirs, *ours = medians(
        lambda: found.update(plain=first.classes[batched()]),
        *(partial(model.predict, x) for model in models.values()),
        repeats=3,
    )
    return [
        row(name, seconds, theirs, f"{(found[name] == found['plain']).sum()} of {len(x)}")
        for name, seconds in zip(models, ours, strict=True)
    ]


def main(folder: Path) -> None:
    model, test = pplightning.load(train(folder)), pplightning.CharacterTrajectories().test
    banked = model.using(yaml.safe_load((ROOT / "conf/inference/egem_bank.yaml").read_text()))
    rows = predicting(
        {"`predict`, 512 characters": model, "The same with `inference=egem_bank`": banked}, test
    )
    digits = pplightning.load(train(folder, "egem_mnist"))
    rows += predicting({"`predict`, 512 digits": digits}, pplightning.MNIST().test)

    experts = unstacked(model.generator.lstm, *model.inputs.shape)
    (observed,) = model.observe(one := test.x[:1])
    alone = medians(
        lambda: model.predict(one),
        lambda: [expert_errors(expert, observed.values) for expert in experts],
        repeats=9,
    )
    fit, part = medians(
        lambda: train(folder), lambda: plain_training(model.exemplars[:, 0]), repeats=3
    )
    whole = part * len(experts) * PAPER_TRAINING_STEPS / TIMED_TRAINING_STEPS
    rows += [row("`predict`, one character", *alone), row("Training 20 experts", fit, whole)]
    publish(
        "egem speed", ["Work", "pplightning", "Plain PyTorch", "Ratio", "Same prediction"], rows
    )


if __name__ == "__main__":
    keep_freed_memory()  # the baseline's large temporaries gain the most from it
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
