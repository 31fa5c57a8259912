"""Time every path through the product: python benchmarks/speed.py FOLDER [PART ...]

Each experiment is trained into FOLDER/NAME, unless a finished run is there. This process imports
nothing heavy, since its children would inherit its peak memory.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from measuring import ROOT, brief, medians, publish

COUNTS = (1, 100, 10_000)
EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))
DATA = {"demo": "mnist", "experts": "characters", "predictive": "cifar"}
TASKS = (
    ("latent_cifar", "task=explain"),
    ("latent_cifar", "task=morph source=car target=plane"),
    ("latent_cifar", "task=morph pairs=100"),
    ("latent_cifar", "task=restore"),
    ("egem_characters", "task=explain"),
    ("experts_characters", "task=explain"),
    ("experts_characters", "task=restore"),
    ("experts_mnist", "task=explain"),
    ("predictive_mnist", "task=explain"),
    ("predictive_mnist", "task=robustness samples=3"),
    ("predictive_mnist", "task=robustness samples=300"),
    ("predictive_cifar", "task=explain"),
    ("predictive_cifar", "task=morph source=car target=plane"),
    ("predictive_cifar", "task=restore"),
)


def _call(name: str, *arguments: Any) -> Any:
    module, _, function = name.partition(".")
    return getattr(import_module(module), function)(*arguments)


def fresh(name: str, *arguments: Any) -> Any:
    """What `module.function` returns in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, name, *arguments).result()


def python(*arguments: object, fails: bool = False) -> tuple[float, float]:
    """A whole command's seconds and peak gigabytes."""
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryFile("w+") as log:
        began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=place, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if bool(process.returncode) != fails:
            log.seek(0)
            sys.exit(f"{' '.join(command)}\n{log.read()}")
    return seconds, usage.ru_maxrss / 1e6


def inputs(experiment: str, count: int) -> Path:
    if not (FOLDER / "inputs").exists():
        (FOLDER / "inputs").mkdir(parents=True)
        fresh("workloads.write_inputs", FOLDER / "inputs", COUNTS)
    return FOLDER / "inputs" / f"{DATA.get(experiment) or experiment.split('_')[1]}_{count}.npz"


def run(experiment: str, count: int = 100, precision: str = "auto") -> Path:
    """`count` is the number of training examples, where they are the user's own."""
    name, settings = experiment, [f"experiment={experiment}"]
    if experiment in ("experts", "predictive"):
        name += f"_{count}"
        settings.append(f"data.train={inputs(experiment, count)}")
    if precision != "auto":
        name += f"_{precision}"
        settings.append(f"trainer.precision={precision}")
    if not (FOLDER / name / "metrics.json").exists():
        python(ROOT / "train.py", *settings, f"hydra.run.dir={FOLDER / name}")
    return FOLDER / name


def infer(experiment: str, *arguments: str) -> tuple[float, float]:
    return python(ROOT / "infer.py", f"model={run(experiment)}", *arguments)


def read(folder: Path) -> dict[str, Any]:
    metrics, record = (json.loads((folder / n).read_text()) for n in ("metrics.json", "run.json"))
    return metrics | record


@cache
def quickest(name: str) -> float:
    """Of three runs, since scaling a few steps to many epochs would magnify a slow spell."""
    return min(fresh(name) for _ in range(3))


def training() -> None:
    rows = []
    for experiment, precision, baseline, epochs in (
        ("vgg16_cifar", "auto", "plain.vgg16_epoch", 50),
        ("vgg16_cifar", "32-true", "plain.vgg16_epoch", 50),
        ("latent_cifar", "auto", "plain.vae_epoch", 300),
    ):
        ours = read(run(experiment, precision=precision))
        theirs = epochs * quickest(baseline)
        found, score = theirs / ours["seconds"], ours["test/accuracy"]
        times = brief(ours["seconds"]), f"{brief(theirs)} for {epochs} epochs", f"{found:.1f}×"
        rows.append([f"`{experiment}`", precision, f"{score:.2%}", *times])
    header = ["Experiment", "Precision", "Accuracy", "Whole command", "Plain PyTorch", "Ratio"]
    publish("training speed", header, rows)


def experiments() -> None:
    rows = []
    for name in EXPERIMENTS:
        for count in COUNTS[1:] if name in ("experts", "predictive") else [0]:
            record = read(run(name, count))
            label = f"`{name}`" + (f", {count:,} examples" if count else "")
            used = record["hardware"]["threads"], f"{record['peak_memory_gb']:.1f} GB"
            rows.append([label, brief(record["seconds"]), *used])
    publish("train.py", ["Experiment", "Whole command", "Cores", "Memory"], rows)


def steps() -> None:
    rows = []
    for name, count in (
        ("vgg16_mnist", 4),
        ("vae_cifar", 30),
        ("predictive_mnist", 12),
        ("supervised_cifar", 100),
        ("latent_cifar", 150),
        ("egem_characters", 100),
    ):
        ours, bare = fresh("workloads.training_step", run(name), count)
        extra = f"{ours / bare - 1:+.0%}"
        rows.append([f"`{name}`", brief(ours), brief(bare), extra])
    own = brief(fresh("workloads.empty_step"))
    rows.append(["A stock Trainer on one weight", f"{own} more than the bare loop", "", ""])
    publish("steps", ["A step of", "Through Lightning", "Bare loop", "Extra"], rows)


def update() -> None:
    rows = []
    for name in ("latent_mnist", "latent_cifar"):
        found = fresh("workloads.belief_update", run(name), inputs(name, 10_000))
        ratio = found["loop"] / found["ours"]
        rows.append([f"`{name}`", *map(brief, found.values()), f"{ratio:.1f}×"])
    header = ["Model", "`predict`", "The loop", "The decoder alone", "Its arithmetic", "Ratio"]
    publish("belief update", header, rows)


def importing() -> float:
    return medians(partial(python, "-c", "import torch, lightning"), repeats=5)[0]


def starting() -> None:
    rows = [["`import torch, lightning`", brief(importing())]]
    for label, work in (
        ("`import pplightning`", partial(python, "-c", "import pplightning")),
        ("`train.py --help`", partial(python, ROOT / "train.py", "--help")),
        ("`infer.py --help`", partial(python, ROOT / "infer.py", "--help")),
        ("`train.py sede=1`", partial(python, ROOT / "train.py", "sede=1", fails=True)),
    ):
        (seconds,) = medians(work, repeats=5)
        rows.append([label, brief(seconds)])
    publish("starting", ["Whole process", "Time"], rows)


def classifying() -> None:
    python_rows, command_rows = [], []
    for name in (name for name in EXPERIMENTS if not name.startswith("vae")):
        found = fresh("workloads.api", run(name), inputs(name, 10_000))
        growth = found["memory 10000"] - found["memory 1000"]
        python_rows.append(
            [
                f"`{name}`",
                *(brief(found.get(key)) for key in (*COUNTS, "explain")),
                f"{found[10_000] / found[1000]:.1f}×, {growth * 1e3:+.0f} MB",
                f"{found['peer']}: {found['baseline'] / found[100]:.2g}×",
            ]
        )
        costs = [infer(name, f"input={inputs(name, count)}") for count in COUNTS]
        cells = [f"{brief(seconds)}, {memory:.1f} GB" for seconds, memory in costs]
        command_rows.append([f"`{name}`", *cells])
        print(python_rows[-1], command_rows[-1], flush=True)
    sizes = [f"{count:,}" for count in COUNTS]
    growth, peer = "From 1,000 to 10,000", "Baseline's time over ours, on 100"
    publish("api", ["Model", *sizes, "`explain` 100", growth, peer], python_rows)
    publish("infer.py", ["Model", *sizes], command_rows)


def tasks() -> None:
    rows = []
    for name, arguments in TASKS:
        seconds, memory = infer(name, *arguments.split())
        rows.append([f"`{name}`", f"`{arguments}`", brief(seconds), f"{memory:.1f} GB"])
    publish("tasks", ["Model", "Task", "Whole command", "Memory"], rows)


def growing() -> None:
    rows = []
    for label, usual, larger in (
        ("Sequences, 20 to 200 classes", ("sequences", 20, 100), ("sequences", 200, 100)),
        ("Sequences, 100 to 1,000 steps", ("sequences", 20, 100), ("sequences", 20, 1000)),
        ("Images, 10 to 100 classes", ("images", 10, 28), ("images", 100, 28)),
    ):
        small, large = (fresh("workloads.few_shot", *size) for size in (usual, larger))
        ratios = [large[i] / small[i] for i in (0, 1)]
        times = [f"{brief(small[i])} to {brief(large[i])}, {ratios[i]:.1f}×" for i in (0, 1)]
        memory = f"{small[2]:.2f} to {large[2]:.2f} GB"
        rows.append([label, *times, memory])
    header = ["`ExpertClassifier`", "`fit`", "`predict` 1,000", "Memory"]
    publish("growing", header, rows)


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1]).resolve()
    parts = (training, experiments, steps, update, starting, classifying, tasks, growing)
    for chosen in sys.argv[2:] or [part.__name__ for part in parts]:
        {part.__name__: part for part in parts}[chosen]()
