"""The tables of damaged images: python benchmarks/damage.py FOLDER MNIST_C CIFAR10_C

FOLDER holds finished runs under the names in `MODELS`. A model without one keeps its figures in the
docs. The other two arguments are what `corruptions=` takes. Scores are kept in FOLDER/damage, and
only the missing ones are computed.
"""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import other_damage
import pandas as pd
from measuring import ROOT, publish, standing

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


def finished(run: str) -> bool:
    return (FOLDER / run / "metrics.json").exists()


def shown(run: str, damage: str) -> tuple[str, pd.Series]:
    """Its name and its scores. A VGG16 counts with a median filter if that serves it better."""
    table = scores(run, damage)
    way = table.mean().idxmax() if run.startswith("vgg") else ""
    return ", ".join(filter(None, (title(run), way))), table[way]


def summary(data: str, run: str) -> list[list[str]]:
    if not finished(run):
        rows = standing("damage headline")
        return [[*row.values()] for row in rows if row["Model"].startswith(title(run))]
    record, metrics = (
        json.loads((FOLDER / run / f).read_text()) for f in ("run.json", "metrics.json")
    )
    name, kinds = shown(run, "public")
    accuracies = f"{100 * metrics['test/accuracy']:.1f}", f"{kinds.mean():.1f}"
    worst = f"{kinds.min():.1f}, {kinds.idxmin().replace('_', ' ')}"
    minutes = f"{record['cpu_seconds'] / 60:.0f}"
    minutes += ", without bfloat16" * (not record["hardware"].get("bfloat16"))
    return [[BENCHMARKS[data], name, *accuracies, worst, minutes]]


def by_kind(name: str, damage: str, runs: list[str]) -> None:
    earlier, columns = standing(name), {}
    for run in runs:
        if not finished(run):
            own = [column for row in earlier[:1] for column in row if column.startswith(title(run))]
            columns |= {column: {row["Damage"]: row[column] for row in earlier} for column in own}
            continue
        found = dict([shown(run, damage)])
        if run.startswith("predictive") and not run.endswith("dinov2"):
            found = {f"{title(run)}, first pass": scores(run, damage)["feed-forward"]} | found
        for column, kinds in found.items():
            cells = {**kinds, "**Mean**": kinds.mean()}
            columns[column] = {k.replace("_", " "): f"{v:.1f}" for k, v in cells.items()}
    publish(name, ["Damage", *columns], pd.DataFrame(columns).itertuples())


if __name__ == "__main__":
    rows = []
    for data, runs in MODELS.items():
        rows += [row for run in runs for row in summary(data, run)]
        rows.append([BENCHMARKS[data], *PUBLISHED[data]])
    header = ["Benchmark", "Model", "Clean", "Damaged", "Worst kind", "CPU minutes to train"]
    publish("damage headline", header, rows)
    dreaming = {data: [r for r in runs if r != f"vgg16_{data}"] for data, runs in MODELS.items()}
    for data, runs in dreaming.items():
        by_kind(f"damage {data}", "public", runs)
    unaided = [run for runs in dreaming.values() for run in runs if "dinov2" not in run]
    for damage in ("other", "suite"):
        by_kind(f"{damage} damage", damage, unaided)
