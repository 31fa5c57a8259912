"""EGEM's speed beside plain PyTorch, in one run: python benchmarks/egem_speed.py"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import yaml
from measuring import ROOT, medians, publish
from torch import Tensor, nn

import pplightning
from pplightning.data.characters import Characters
from pplightning.networks.lstm import StackedLSTM
from pplightning.runs.hardware import keep_freed_memory

STEPS, PAPER_TRAINING_STEPS, TIMED_TRAINING_STEPS = 205, 40_000, 2_000


class Expert(nn.Module):
    """One expert as the paper's authors build it."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.readout = nn.LSTM(4, 10), nn.Linear(10, 2)

    def forward(self, code: Tensor) -> Tensor:
        """(batch, 4) → (time, batch, 2)."""
        inputs = torch.cat([code[None], code.new_zeros(STEPS - 1, *code.shape)])
        return self.readout(self.lstm(inputs)[0])


def unstacked(stack: StackedLSTM) -> list[Expert]:
    experts = [Expert().requires_grad_(False) for _ in stack.weight]
    for expert, weight in zip(experts, stack.weight, strict=True):
        hidden, bias, code = weight.split([10, 1, 4])
        expert.lstm.weight_hh_l0.copy_(hidden[:, :40].T)
        expert.lstm.weight_ih_l0.copy_(code[:, :40].T)
        expert.lstm.bias_ih_l0.copy_(bias[0, :40])
        expert.lstm.bias_hh_l0.zero_()
        expert.readout.weight.copy_(hidden[:, 40:].T)
        expert.readout.bias.copy_(bias[0, 40:])
    return experts


def plain_errors(expert: Expert, x: Tensor) -> Tensor:
    """One expert's errors after inference on a batch (n, 2, time)."""
    target, code = x.permute(2, 0, 1).contiguous(), torch.full((len(x), 4), 0.25)
    mean, square = torch.zeros_like(code), torch.zeros_like(code)
    for _ in range(50):
        error = 0.5 * (expert(code.requires_grad_()) - target).square().sum()
        (gradient,) = torch.autograd.grad(error, code)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        code = (code.detach() - 0.05 * mean / (square.sqrt() + 1e-8)).clamp(1e-12, 1)
        code = code / code.sum(1, keepdim=True)
    return (expert(code) - target).square().sum((0, 2))


def at_its_best(experts: list[Expert], x: Tensor) -> Callable[[], np.ndarray]:
    """The plain inference with an expert on each core, which beats sharing one among them, and in
    whichever chunk size is fastest here."""
    cores = torch.get_num_threads()

    def alone() -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)

    def run(some: list[Expert], chunk: int) -> np.ndarray:
        def errors(expert: Expert) -> Tensor:
            return torch.cat([plain_errors(expert, part) for part in x.split(chunk)])

        with ThreadPoolExecutor(cores, initializer=alone) as pool:
            winners = torch.stack(list(pool.map(errors, some))).argmin(0).numpy()
        torch.set_num_threads(cores)
        return winners

    chunks = (64, 128, 512)
    times = medians(*(partial(run, experts[:cores], chunk) for chunk in chunks), repeats=1)
    return partial(run, experts, chunks[times.index(min(times))])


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
    experts, test = unstacked(model.generator.lstm), Characters().test
    x = test[np.random.default_rng(0).permutation(len(test))[:512]].x
    prepared = model.inputs.observe(x).values
    model.predict(x[:32])
    found, batched = {}, at_its_best(experts, prepared)

    def ours() -> None:
        found["ours"] = model.predict(x)

    def plain() -> None:
        found["plain"] = model.classes[batched()]

    def banked() -> None:
        bank = yaml.safe_load((ROOT / "conf/inference/egem_bank.yaml").read_text())
        with model.inferring(**bank):
            found["bank"] = model.predict(x)

    banked()
    fast, slow, fastest = medians(ours, plain, banked, repeats=3)
    one, loop = medians(
        lambda: model.predict(x[:1]),
        lambda: [plain_errors(expert, prepared[:1]) for expert in experts],
        repeats=9,
    )
    fit, part = medians(
        lambda: train(folder), lambda: plain_training(model.exemplars[:, 0]), repeats=3
    )
    whole = part * len(experts) * PAPER_TRAINING_STEPS / TIMED_TRAINING_STEPS

    def row(work: str, mine: float, theirs: float, key: str | None = None) -> list[str]:
        same = f"{(found[key] == found['plain']).sum()} of 512" if key else ""
        return [work, f"{mine:.3g} s", f"{theirs:.3g} s", f"{theirs / mine:.1f}×", same]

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
