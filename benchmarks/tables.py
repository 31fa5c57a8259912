"""Write the result tables from finished runs: python benchmarks/tables.py FOLDER

A table for which the folder has no runs stays as it is, and so does such a row of the thesis's.
"""

import json
import re
import sys
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from measuring import ROOT, publish, spread, standing

from pplightning.runs.published import published

SETS = ("mnist", "characters")
CELLS = list(product(SETS, ("clustered", "random")))
COLUMNS = ["MNIST, clustered", "MNIST, random", "Characters, clustered", "Characters, random"]


@dataclass(frozen=True)
class Run:
    config: dict[str, Any]
    metrics: dict[str, float]
    record: dict[str, Any]
    folder: Path

    def choices(self, group: str) -> list[str]:
        """The files of a config group that its command chose."""
        return re.findall(rf"\b{group}=(\w+)", self.record["command"])

    def setting(self, key: str) -> Any:
        return reduce(lambda level, name: level.get(name), key.split("__"), self.config)


def read_runs(folder: Path) -> list[Run]:
    """The finished runs of the default precision and length, each piece of work once."""
    runs: dict[str, Run] = {}
    for path in sorted(folder.rglob("config.yaml")):
        if path.with_name("metrics.json").exists():
            config = yaml.safe_load(path.read_text())
            files = (path.with_name(name).read_text() for name in ("metrics.json", "run.json"))
            work = json.dumps({**config, "report": None}, sort_keys=True)
            run = Run(config, *map(json.loads, files), path.parent)
            if not re.search(r"(precision|max_epochs|_batches)=", run.record["command"]):
                runs.setdefault(work, run)
    return list(runs.values())


def having(runs: list[Run], metric: str = "test/accuracy", **settings: Any) -> list[Run]:
    """The runs with this metric and these settings, where data__shots stands for data.shots."""
    scored = (run for run in runs if metric in run.metrics)
    return [run for run in scored if all(run.setting(k) == v for k, v in settings.items())]


def values(runs: list[Run], metric: str = "test/accuracy") -> list[float]:
    return [run.metrics[metric] for run in runs if metric in run.metrics]


def thesis(runs: list[Run]) -> None:
    rows = []
    for label, settings in (
        ("`python train.py`", {"name": "demo"}),
        ("`latent_mnist`", {"name": "latent_mnist", "latent_dim": 128}),
        ("`latent_mnist latent_dim=8`", {"name": "latent_mnist", "latent_dim": 8}),
        ("`latent_cifar`", {"name": "latent_cifar"}),
        ("`supervised_cifar`", {"name": "supervised_cifar"}),
        ("`vgg16_cifar`", {"name": "vgg16_cifar"}),
        ("`vgg16_mnist`", {"name": "vgg16_mnist"}),
    ):
        if not (found := having(runs, seed=0, data__shots=None, **settings)):
            rows += [[*row.values()] for row in standing("thesis") if row["Experiment"] == label]
        for run in found:
            paper = [*published(run.config).values()]
            scores = [values([run], f"test/{kind}accuracy") for kind in ("", "feedforward_")]
            cells = [spread(score, digits=2) for score in (*scores, paper)]
            rows.append([label, *cells])
    publish("thesis", ["Experiment", "Accuracy", "Before any update", "Thesis"], rows)


def morphs(runs: list[Run]) -> None:
    rows = [
        [
            Path(run.config["checkpoint"]).name,
            run.config["steps"],
            spread(values([run], "morph/success")),
        ]
        for run in having(runs, "morph/success", split="test", pairs=200)
    ]
    publish("morph", ["Model", "Iterations", "Morphs that succeed, %"], rows)


def egem(runs: list[Run]) -> None:
    def row(
        label: str,
        method: str,
        levels: dict[str, list[float]] | None = None,
        metric: str = "test/accuracy",
        **settings: Any,
    ) -> list[str]:
        cells = [label]
        for data, selection in CELLS:
            found = having(
                runs, name=f"{method}_{data}", data__selection=selection, data__shots=4, **settings
            )
            if levels:
                found = [run for run in found if run.setting("model__input_noise") in levels[data]]
            paper = published(found[0].config)["test/accuracy"] if found else 0
            beside = f" ({paper * 100:.1f})" if found and metric == "test/accuracy" else ""
            cells.append(spread(values(found, metric)) + beside)
        return cells

    experiments = {data: ROOT / f"conf/experiment/egem_{data}.yaml" for data in SETS}
    default = {
        k: [yaml.safe_load(v.read_text())["model"]["input_noise"]] for k, v in experiments.items()
    }
    rows = [
        row("EGEM, no noise", "egem", model__input_noise=0),
        row("**EGEM, default noise**", "egem", default),
        row("The same with 0 updates", "egem", default, "test/feedforward_accuracy"),
        row("EGEM, input noise 0.1 and 0.2 pooled", "egem", {data: [0.1, 0.2] for data in SETS}),
        row("Forward LSTM", "lstm"),
        row("Nearest neighbour, Euclidean", "nearest", model__distance="euclidean"),
        row("Nearest neighbour, DTW", "nearest", model__distance="dtw"),
    ]
    if any(any(cells[1:]) for cells in rows):
        publish("egem", ["4 examples a class", *COLUMNS], rows)
    rows = []
    for data in SETS:
        if found := having(runs, name=f"lstm_{data}", data__shots=None):
            paper = published(found[0].config)["test/accuracy"]
            rows.append([data, spread(values(found), digits=2), f"{paper * 100:.1f}"])
    publish("lstm", ["Forward LSTM, all data", "Accuracy", "Paper"], rows)


def generators(runs: list[Run]) -> None:
    scored = having(runs, "val/accuracy", score=["val"], data__part="characters")
    lstms = having(scored, "val/accuracy", name="egem_characters", compare=True)
    rows = [
        [f"LSTM, `inference={name}`", [run for run in lstms if name in run.choices("inference")]]
        for name in ("egem", "egem_bank", "egem_warp")
    ]
    rows.append(
        ["Exemplars, the default", having(scored, "val/accuracy", name="experts_characters")]
    )
    cells = ([label, spread(values(found, "val/accuracy"))] for label, found in rows if found)
    publish("generators", ["Generator", "Characters"], cells)


if __name__ == "__main__":
    finished = read_runs(Path(sys.argv[1]))
    for table in (thesis, morphs, egem, generators):
        table(finished)
