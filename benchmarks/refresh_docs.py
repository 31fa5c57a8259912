"""Rewrite what the docs copy from elsewhere: python benchmarks/refresh_docs.py

That is the README's results, from the tables in docs/, and the signatures in docs/api.md.
"""

import inspect
import re
import textwrap
from typing import Any

from measuring import ROOT, publish, standing

import pplightning
from pplightning.methods.pcn.classifier import Bidirectional
from pplightning.methods.thesis.vae import Autoencoder
from pplightning.models.generative import GenerativeClassifier

API = ROOT / "docs" / "api.md"
HEADER = ["Task", "pplightning", "The best that we compared with"]
# Between them, they have all the methods of what `load` returns.
_LOADED = (GenerativeClassifier, Autoencoder, Bidirectional)


def row(table: str, *starts: str) -> dict[str, str]:
    """By column, the row of a table in the docs whose first cells start like this."""
    for cells in standing(table):
        if all(map(str.startswith, cells.values(), starts)):
            return cells
    raise LookupError(f"The table {table!r} has no row {starts}.")


def contest(task: str, ours: str, peers: dict[str, str]) -> list[str]:
    """Our mean beside the best peer's, with the higher one in bold."""
    means = {name: cell.split()[0] for name, cell in peers.items() if cell}
    best = max(means, key=lambda name: float(means[name]))
    scores = ours.split()[0], means[best]
    ours, theirs = (f"**{s}**" if float(s) == max(map(float, scores)) else s for s in scores)
    return [task, ours, f"{theirs}, {best}"]


def headline() -> list[list[str]]:
    def beside(task: str, cells: dict[str, str], ours: str, *peers: str) -> list[str]:
        return contest(task, cells[ours], {peer: cells[peer] for peer in peers})

    rockets = "pplightning", "MultiRocket-Hydra", "MiniRocket", "QUANT"
    giants = "pplightning", "MultiRocket-Hydra", "HIVE-COTE 2", "ROCKET"
    photos = (row("photographs", name) for name in ("**Mean", "CIFAR-10"))
    photos = [
        (r["`photos`"], {"a linear head on DINOv2": r["Logistic regression"]}) for r in photos
    ]
    spotted, slid = (
        f"{100 * float(row('spotting-accuracy', 'Postures', method)['F1'].split()[0]):.1f}"
        for method in ("pplightning, with background", "MiniRocket")
    )
    local, backprop = (
        row("pcn rules", "`pcn_conv`", rule)["Test accuracy, %"] for rule in ("`pc`", "`backprop`")
    )
    latent = row("thesis", "`latent_cifar`")
    egem, *nearest = (
        row("egem", name)["Characters, random"]
        for name in ("**EGEM", "Nearest neighbour, Euclidean", "Nearest neighbour, DTW")
    )
    paper = re.search(r"\((.*)\)", egem)[1]
    return [
        beside("UCR and UEA series, 4 examples a class", row("archive", "4"), *rockets),
        beside(
            "UCR series of one channel, all the training data", row("archive whole", "38"), *giants
        ),
        beside("Pen strokes, 4 examples", row("sequences", "Characters, 4"), *rockets[::2]),
        contest("Five sets of images, 4 examples, with `data=photos`", *photos[0]),
        contest("Of those, CIFAR-10", *photos[1]),
        contest("Spotting changes of posture, F1", spotted, {"MiniRocket on windows": slid}),
        contest("Predictive coding: a small CNN on MNIST", local, {"backprop": backprop}),
        contest(
            "The thesis's model on CIFAR-10",
            latent["Before any update"],
            {"as published": latent["Thesis"]},
        ),
        contest(
            "EGEM on pen strokes, 4 examples",
            egem,
            {"as published": paper, "nearest neighbour": max(nearest)},
        ),
    ]


def signature(function: Any) -> str:
    """The parameters as a caller writes them."""
    whole = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for name, p in whole.parameters.items() if name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def with_true_signatures(page: str) -> str:
    """A section headed `pp.NAME` shows that name's signature, and its methods' in a table."""

    def section(text: str) -> str:
        if not (heading := re.match(r"### `pp\.(\w+)`", text)):
            return text
        owner = getattr(pplightning, name := heading[1])
        owners = _LOADED if name == "load" else (owner,)

        def call(_: re.Match[str]) -> str:
            unbroken = f"pp.{name}{signature(owner)}".replace(", ", ",\0")
            words = re.sub(r",\0(?=[*\w]+[=,)])(?!\d)", ", ", unbroken)
            lines = textwrap.fill(words, 96, subsequent_indent="    ").replace("\0", " ")
            return f"```text\n{lines}\n```"

        def method(found: re.Match[str]) -> str:
            holder = next((one for one in owners if hasattr(one, found[1])), owner)
            return f"| `{found[1]}{signature(getattr(holder, found[1]))}` |"

        text = re.sub(r"```text\n.*?```", call, text, count=1, flags=re.DOTALL)
        return re.sub(r"^\| `(\w+)\(.*?\)` \|", method, text, flags=re.MULTILINE)

    return "".join(map(section, re.split(r"^(?=##)", page, flags=re.MULTILINE)))


if __name__ == "__main__":
    publish("headline", HEADER, headline())
    API.write_text(with_true_signatures(API.read_text("utf-8")), "utf-8")
