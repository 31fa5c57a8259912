"""Write docs/predictive-coding.md's tables from runs: python benchmarks/pcn_tables.py FOLDER

FOLDER holds the pcn_* experiments and sweep=pcn_rules. Drawn classes are read by a vgg16_mnist run
there, or else by the sweep's convolutional network that learnt by backprop.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from measuring import publish, spread
from tables import Run, having, values

import pplightning

EXPERIMENTS = ("pcn_mnist", "pcn_bidirectional", "pcn_deep", "pcn_cifar")
RULES = ("backprop", "pc", "ipc", "nudging", "epc")
COLUMNS = ["Seeds", "Test accuracy, %", "Disequilibrium", "Cosine with backprop"]


def finished(folder: Path) -> Run:
    config = yaml.safe_load((folder / "config.yaml").read_text())
    files = (json.loads((folder / name).read_text()) for name in ("metrics.json", "run.json"))
    return Run(config, *files, folder)


def cells(runs: list[Run]) -> list[object]:
    measures = (values(runs, f"train/{name}") for name in ("disequilibrium", "cosine"))
    return [len(runs), spread(values(runs), digits=2), *(spread(v, 1, 2) for v in measures)]


def both_ways(run: Run, reader: Run) -> list[list[object]]:
    model, test = pplightning.load(run.folder), pplightning.MNIST().test
    seen = np.random.default_rng(0).random(np.shape(test.x)) < 0.5
    rows: list[list[object]] = []
    for name, chosen in (("before", model.using(steps=0)), ("after", model)):
        answers = chosen.classify(test.x, seen).probabilities.argmax(1).numpy()
        right = spread([(answers == test.labels).mean()], digits=2)
        rows.append([f"Half the pixels missing, {name} filling them in", f"{right}%"])
    read = pplightning.load(reader.folder).predict(model.draw(torch.eye(10)))
    title = (
        f"Drawn classes that `{reader.config['name']}`, trained by backprop, reads as themselves"
    )
    return [*rows, [title, f"{(read == model.classes).sum()} of 10"]]


def main(folder: str) -> None:
    runs = [finished(path.parent) for path in sorted(Path(folder).rglob("metrics.json"))]
    runs = [run for run in runs if "model" in run.config]
    rows = [
        [f"`{name}`", f"`{found[0].setting('model__rule')}`", *cells(found)]
        for name in EXPERIMENTS
        if (found := having(runs, name=name))
    ]
    publish("pcn experiments", ["Experiment", "Rule", *COLUMNS], rows)
    rows = [
        [f"`{name}`", f"`{rule}`", *cells(found)]
        for name in ("pcn_mlp", "pcn_conv")
        for rule in RULES
        if (found := having(runs, name=name, model__rule=rule))
    ]
    publish("pcn rules", ["Network", "Rule", *COLUMNS], rows)
    readers = having(runs, name="vgg16_mnist") + having(
        runs, name="pcn_conv", model__rule="backprop"
    )
    if readers and (found := having(runs, name="pcn_bidirectional")):
        publish("pcn both ways", ["`pcn_bidirectional`", "Result"], both_ways(found[0], readers[0]))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
