"""Time every path through the product, for docs/speed.md.

FOLDER/NAME is used where it is a finished run, and any other model is trained for a few batches.
Each row is published as it is measured. With --only, the other rows stay as they are.
"""

import argparse
import json
import math
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from string import Formatter
from typing import Any

from cases import CASES, FITS, GROWING, SETTINGS, TASKS, Case
from measuring import ROOT, brief, medians, publish, standing
from running import Cost, forked, python

COUNTS = (10_000, 5000, 2000, 1000, 500, 200, 100)
SIZES = ["1", "100", "10,000"]
Row = tuple[str, Callable[[], list[str]]]  # its first cell, and what measures the others


def filled(settings: str, size: int, first: int = 0) -> list[str]:
    """With `size` for {size}, and for {mnist} and its like a file of that many inputs."""
    kinds = {name for _, name, *_ in Formatter().parse(settings) if name} - {"size"}
    files = {k: forked("inputs.write", OPTIONS.folder, k, size, first) for k in kinds}
    return [word.format(size=size, **files) for word in settings.split()]


def finished(name: str) -> bool:
    return (OPTIONS.folder / name / "metrics.json").exists()


def run(name: str) -> Path:
    if finished(name):
        return OPTIONS.folder / name
    if not ((folder := OPTIONS.folder / "short" / name) / "metrics.json").exists():
        with tempfile.TemporaryDirectory(dir=OPTIONS.folder) as scratch:
            settings = filled(SETTINGS.get(name, f"experiment={name}"), 40, first=9000)
            forked("workloads.train", Path(scratch) / name, settings, 3)
            folder.parent.mkdir(exist_ok=True)
            (Path(scratch) / name).rename(folder)
    return folder


def named(label: str, name: str) -> str:
    """How much a predictive model infers depends on what it has learnt."""
    return label + ", barely trained" * (name.startswith("predictive") and not finished(name))


@cache
def counts(case: Case) -> tuple[int, ...]:
    """1, 100, and as many inputs as fit into --seconds."""
    if OPTIONS.trial:
        return 1, 2, 10
    pace = forked("workloads.pace", OPTIONS.folder, run(case.run), case)
    return 1, 100, next((n for n in COUNTS if n * pace <= OPTIONS.seconds), 100)


def capped(cells: Sequence[object], most: int) -> list[str]:
    *small, large = map(str, cells)
    return [*small, large if most == COUNTS[0] else f"{most:,} only: {large}"]


def prepare() -> Iterator[Row]:
    """Publishes nothing, so it may run on a busy machine."""
    for name in dict.fromkeys(case.run for case in CASES):
        yield name, lambda name=name: [str(run(name))]


def starting() -> Iterator[Row]:
    def row(*arguments: object) -> list[str]:
        return [brief(*medians(partial(python, *arguments), repeats=1 if OPTIONS.trial else 3))]

    yield "`import torch, lightning`", partial(row, "-c", "import torch, lightning")
    yield "`import pplightning`", partial(row, "-c", "import pplightning")
    yield "`train.py --help`", partial(row, ROOT / "train.py", "--help")


def training() -> Iterator[Row]:
    recipes = {"vgg16_cifar": ("plain.vgg16_epoch", 50), "latent_cifar": ("plain.vae_epoch", 300)}

    def row(folder: Path) -> list[str]:
        scores, record = (
            json.loads((folder / n).read_text()) for n in ("metrics.json", "run.json")
        )
        accuracy, plain = scores.get("test/accuracy"), ""
        if folder.name in recipes:
            epoch, epochs = recipes[folder.name]
            plain = f"{brief(epochs * forked(epoch))} for {epochs} epochs"
        cost = Cost(record["seconds"], record["peak_memory_gb"])
        cores = record["hardware"]["threads"]
        return ["" if accuracy is None else f"{100 * accuracy:.2f}", str(cost), str(cores), plain]

    for folder in sorted(OPTIONS.folder.iterdir()):
        if finished(folder.name):
            yield f"`{folder.name}`", partial(row, folder)


def fitting() -> Iterator[Row]:
    def row(kind: str, more: str, sizes: tuple[int, ...]) -> list[str]:
        settings = f"experiment=experts {more} data.train={{{kind}}}"
        sizes = sizes[:1] if OPTIONS.trial else sizes
        costs = [str(python(ROOT / "train.py", *filled(settings, size))) for size in sizes]
        return costs + [""] * (len(SIZES) - len(costs))

    for kind, more, sizes in FITS:
        yield {"mnist": "Digits"}.get(kind, kind.title()), partial(row, kind, more, sizes)


def api() -> Iterator[Row]:
    def row(case: Case) -> list[str]:
        sizes = counts(case)
        found = forked("workloads.api", OPTIONS.folder, run(case.run), case, sizes)
        one, some, most = found["seconds"]
        growth = f"{most / found['tenth']:.1f}×, {found['more memory'] * 1e3:+.0f} MB"
        peer = f"{found['peer']}: {brief(found['theirs'])}" if "peer" in found else ""
        times = capped([brief(one), brief(some), brief(most)], sizes[-1])
        return [*times, f"{sizes[-1] / most:,.0f}", f"{found['memory']:.1f} GB", growth, peer]

    for case in CASES:
        yield named(case.label, case.run), partial(row, case)


def inferring() -> Iterator[Row]:
    def row(case: Case) -> list[str]:
        command, sizes = (ROOT / "infer.py", f"model={run(case.run)}"), counts(case)
        costs = [python(*command, *filled(f"input={{{case.inputs}}}", size)) for size in sizes]
        return capped(costs, sizes[-1])

    for case in (case for case in CASES if case.everywhere):
        yield named(case.label, case.run), partial(row, case)


def server() -> Iterator[Row]:
    def row(case: Case) -> list[str]:
        sizes = counts(case)
        *times, memory = forked("serving.batches", OPTIONS.folder, run(case.run), case, sizes)
        return [*capped([*map(brief, times)], sizes[-1]), f"{memory:.1f} GB"]

    for case in (case for case in CASES if case.everywhere):
        yield named(case.label, case.run), partial(row, case)


def tasks() -> Iterator[Row]:
    def row(name: str, settings: str, unit: str | None, size: int) -> list[str]:
        def cost(size: int) -> Cost:
            given = [f"model={run(name)}", *filled(settings, size)]
            return forked("workloads.command", "infer", given)

        usual = cost(size := math.ceil(size / 100) if OPTIONS.trial else size)
        larger = str(cost(10 * size)) if unit and not OPTIONS.trial else ""
        return [f"{size:,} {unit}" if unit else "One input", str(usual), larger]

    for name, settings, unit, size in TASKS:
        label = named(f"`{settings.split()[0]}`, `{name}`", name)
        yield label, partial(row, name, settings, unit, size)


def growing() -> Iterator[Row]:
    @cache
    def costs(settings: str, short: int, long: int) -> list[tuple[float, ...]]:
        classes, shots, more = (2, 2, 1) if OPTIONS.trial else (10, 4, 10)
        sizes = [(classes, shots, short), (classes, more * shots, short)]
        sizes += [(more * classes, shots, short), (classes, shots, long)]
        return forked("workloads.growing", settings.split(), sizes)

    def row(place: int, *case: Any) -> list[str]:
        usual, larger = costs(*case)[0], costs(*case)[place]
        times = [f"{brief(larger[i])}, {larger[i] / usual[i]:.1f}×" for i in (0, 1)]
        return [*times, f"{usual[2]:.1f} to {larger[2]:.1f} GB"]

    for label, settings, lengths in GROWING:
        values = "steps" if "sequences" in settings else "pixels"
        for place, what in enumerate(("examples", "classes", values), 1):
            yield f"{label}: {what}", partial(row, place, settings, *lengths)


PARTS = {
    prepare: [],
    api: ["Model", *SIZES, "A second", "Memory", "Ten times the inputs", "The baseline on 100"],
    training: ["Run", "Test accuracy, %", "Whole command", "Cores", "Plain PyTorch"],
    inferring: ["Model", *SIZES],
    growing: ["Ten times as many", "Training", "`predict`", "Memory"],
    tasks: ["Task and model", "Size", "At that size", "At ten times that"],
    server: ["Model", *SIZES, "Memory"],
    fitting: ["Examples", "One a class", *SIZES[1:]],
    starting: ["Whole process", "Time"],
}


def measure(part: Callable[[], Iterator[Row]]) -> Iterator[str]:
    """Publish a part's rows, and give the names of those that fail."""
    rows, table = dict(part()), f"speed {part.__name__}"
    earlier = standing(table) if OPTIONS.only and PARTS[part] else []
    kept = {label: cells for label, *cells in map(dict.values, earlier)}
    for label in (label for label in rows if OPTIONS.only in label):
        try:
            kept[label] = rows[label]()
        except Exception:
            traceback.print_exc()
            kept.pop(label, None)
            yield f"{part.__name__}: {label}"
            continue
        print(label, *kept[label], sep=" | ", flush=True)
        if PARTS[part] and not OPTIONS.trial:
            lines = ([name, *cells] for name, cells in kept.items())
            publish(table, PARTS[part], lines, quietly=True)


if __name__ == "__main__":
    by_name = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    parser.add_argument("--only", default="", help="measure the rows whose name holds this text")
    parser.add_argument("--seconds", type=float, default=5, help="for a cell of 10,000 inputs")
    parser.add_argument("--trial", action="store_true", help="tiny sizes, and publish nothing")
    OPTIONS = parser.parse_args()
    chosen = [by_name[name] for name in OPTIONS.parts or by_name]
    OPTIONS.folder.mkdir(parents=True, exist_ok=True)
    if failed := [name for part in chosen for name in measure(part)]:
        sys.exit("These rows failed:\n" + "\n".join(failed))
