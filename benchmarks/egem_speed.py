"""EGEM's speed beside plain PyTorch, in one run: python benchmarks/egem_speed.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import yaml
from measuring import ROOT, brief, medians, publish
from plain import Expert, at_its_best, expert_errors, unstacked
from torch import Tensor

import pplightning
from pplightning.data.characters import CharacterTrajectories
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


def train(folder: Path) -> Path:
    run = Path(tempfile.mkdtemp(dir=folder))
    settings = ["experiment=egem_characters", "score=[]", "report=false", f"hydra.run.dir={run}"]
    subprocess.run([sys.executable, ROOT / "train.py", *settings], check=True, capture_output=True)
    return run


def main(folder: Path) -> None:
    model = pplightning.load(train(folder))
    experts, test = (
        unstacked(model.generator.lstm, *model.inputs.shape),
        CharacterTrajectories().test,
    )
    x = test[np.random.default_rng(0).permutation(len(test))[:512]].x
    prepared = model.inputs.observe(x).values
    model.predict(x[:32])
    found, batched = {}, at_its_best(experts, prepared)
    with_bank = model.using(yaml.safe_load((ROOT / "conf/inference/egem_bank.yaml").read_text()))

    def ours() -> None:
        found["ours"] = model.predict(x)

    def plain() -> None:
        found["plain"] = model.classes[batched()]

    def banked() -> None:
        found["bank"] = with_bank.predict(x)

    banked()
    fast, slow, fastest = medians(ours, plain, banked, repeats=3)
    one, loop = medians(
        lambda: model.predict(x[:1]),
        lambda: [expert_errors(expert, prepared[:1]) for expert in experts],
        repeats=9,
    )
    fit, part = medians(
        lambda: train(folder), lambda: plain_training(model.exemplars[:, 0]), repeats=3
    )
    whole = part * len(experts) * PAPER_TRAINING_STEPS / TIMED_TRAINING_STEPS

    def row(work: str, mine: float, theirs: float, key: str | None = None) -> list[str]:
        same = f"{(found[key] == found['plain']).sum()} of 512" if key else ""
        return [work, brief(mine), brief(theirs), f"{theirs / mine:.1f}×", same]

    publish(
        "egem speed",
        ["Work", "pplightning", "Plain PyTorch", "Ratio", "Same prediction"],
        [
            row("`predict`, 512 sequences", fast, slow, "ours"),
            row("The same with `inference=egem_bank`", fastest, slow, "bank"),
            row("`predict`, one sequence", one, loop),
            row("Training 20 experts", fit, whole),
        ],
    )


if __name__ == "__main__":
    keep_freed_memory()  # the baseline's large temporaries gain the most from it
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
