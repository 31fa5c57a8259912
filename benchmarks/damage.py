"""The tables of damaged images: python benchmarks/damage.py FOLDER MNIST_C CIFAR10_C

FOLDER holds a finished run under each name in `MODELS`. The other two arguments are what
`corruptions=` takes. Scores are kept in FOLDER/damage, and only the missing ones are computed.
"""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import other_damage
import pandas as pd
from measuring import ROOT, publish

from pplightning.data.catalog import open_data

FOLDER = Path(sys.argv[1])
GIVEN = dict(zip(("mnist", "cifar"), sys.argv[2:], strict=True))
BENCHMARKS = {"mnist": "MNIST-C", "cifar": "CIFAR-10-C"}
MODELS = {
    "mnist": ["predictive_mnist", "vgg16_robust_mnist", "vgg16_mnist"],
    "cifar": ["predictive_cifar", "predictive_dinov2", "vgg16_robust_cifar", "vgg16_cifar"],
}
PUBLISHED = {  # Mu and Gilmer 2019; Ahn et al. 2022; Hendrycks et al. 2020
    "mnist": ["Published: ORA, with the clean set in its mean", "", "91.8", "", ""],
    "cifar": ["Published: AugMix, 100 epochs or more on a GPU", "", "89.1", "", ""],
}
SUITE_SAMPLES = 100


@cache
def scores(run: str, damage: str) -> pd.DataFrame:
    """Per cent by kind of damage: the run as it is, and in its other way of reading."""
    data, out = run.split("_")[-1].replace("dinov2", "cifar"), FOLDER / "damage" / f"{run}_{damage}"
    if not (out / "metrics.json").exists():
        settings = {
            "public": f"corruptions={GIVEN[data]}",
            "suite": f"samples={SUITE_SAMPLES}",
            "other": f"corruptions={other(data) if damage == 'other' else None}",
        }
        command = [sys.executable, ROOT / "infer.py", f"model={FOLDER / run}", "task=robustness"]
        subprocess.run(
            [*command, settings[damage], "report=false", f"hydra.run.dir={out}"], check=True
        )
    table = pd.read_csv(out / "robustness.csv").query("severity > 0").drop(columns="severity")
    table.columns = ["damage", *(name.partition(", ")[2] for name in table.columns[1:])]
    return 100 * table.groupby("damage", sort=False).mean()


def other(data: str) -> Path:
    if not (path := FOLDER / "damage" / f"other_{data}.npz").exists():
        path.parent.mkdir(exist_ok=True)
        test = open_data({"part": {"cifar": "cifar10"}.get(data, data)}, 0).test
        other_damage.write(path, test.x, test.labels)
    return path


def title(run: str) -> str:
    return f"`{run.replace('_dinov2', '_cifar reader=dinov2')}`"


def summary(data: str, run: str) -> list[str]:
    """A VGG16 counts with a median filter or without, whichever serves it better."""
    record, metrics = (
        json.loads((FOLDER / run / f).read_text()) for f in ("run.json", "metrics.json")
    )
    table = scores(run, "public")
    way = table.mean().idxmax() if run.startswith("vgg") else ""
    kinds, minutes = table[way], record["cpu_seconds"] / 60
    clean, worst = 100 * metrics["test/accuracy"], kinds.idxmin().replace("_", " ")
    name = ", ".join(filter(None, (title(run), way)))
    return [
        name,
        f"{clean:.1f}",
        f"{kinds.mean():.1f}",
        f"{kinds.min():.1f}, {worst}",
        f"{minutes:.0f}",
    ]


def by_kind(name: str, damage: str, runs: list[str]) -> None:
    columns = {}
    for run in runs:
        table = scores(run, damage)
        if run.startswith("predictive") and not run.endswith("dinov2"):
            columns[f"{title(run)}, first pass"] = table["feed-forward"]
        way = table.mean().idxmax() if run.startswith("vgg") else ""
        columns[", ".join(filter(None, (title(run), way)))] = table[way]
    table = pd.DataFrame(columns)
    table.loc["**Mean**"] = table.mean()
    rows = ([kind.replace("_", " "), *(f"{v:.1f}" for v in row)] for kind, row in table.iterrows())
    publish(name, ["Damage", *columns], rows)


if __name__ == "__main__":
    runs = {
        d: [r for r in names if (FOLDER / r / "metrics.json").exists()]
        for d, names in MODELS.items()
    }
    rows = [
        [BENCHMARKS[data], *row]
        for data, names in runs.items()
        for row in (*(summary(data, run) for run in names), PUBLISHED[data])
    ]
    header = ["Benchmark", "Model", "Clean", "Damaged", "Worst kind", "CPU minutes to train"]
    publish("damage headline", header, rows)
    dreaming = [
        run
        for names in runs.values()
        for run in names
        if not run.startswith(("vgg16_m", "vgg16_c"))
    ]
    for data, names in runs.items():
        by_kind(f"damage {data}", "public", [run for run in names if run in dreaming])
    for damage in ("other", "suite"):
        by_kind(f"{damage} damage", damage, [run for run in dreaming if "dinov2" not in run])
