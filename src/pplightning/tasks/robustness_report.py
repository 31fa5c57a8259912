"""The answers to one kind and severity of damage, and the table and figures made of them."""

from dataclasses import dataclass

import numpy as np

from pplightning.models.generative import GenerativeClassifier
from pplightning.report import charts
from pplightning.report.canvas import short
from pplightning.report.content import Picture, Table
from pplightning.report.samples import Cell, grid


@dataclass(frozen=True)
class Trial:
    damage: str
    severity: int
    images: np.ndarray
    targets: np.ndarray
    answers: dict[str, np.ndarray]  # each reader's class probabilities

    def right(self, reader: str) -> np.ndarray:
        return self.answers[reader].argmax(1) == self.targets

    def accuracy(self, reader: str) -> float:
        return float(self.right(reader).mean())


def table(trials: list[Trial], metrics: dict[str, float]) -> Table:
    """Each reader's mean over the severities of each damage, and then its `metrics`."""
    readers, rows = list(trials[0].answers), []
    for damage in dict.fromkeys(trial.damage for trial in trials):
        means = (np.mean([t.accuracy(r) for t in trials if t.damage == damage]) for r in readers)
        rows.append([damage.replace("_", " "), *(f"{mean:.1%}" for mean in means)])
    for label, name, style in (
        ("Mean over the damage", "accuracy", ".1%"),
        ("Calibration error", "calibration_error", ".3f"),
    ):
        rows.append([label, *(format(metrics[f"damaged/{r}/{name}"], style) for r in readers)])
    title = f"Accuracy on damaged images, {len(trials[0].targets)} for each kind and severity"
    return Table(title, ["Damage", *readers], rows)


def curves(trials: list[Trial]) -> Picture:
    """The first trial is of clean images, and starts every curve."""
    clean, *damaged = trials
    panels = {
        damage.replace("_", " "): {
            reader: {
                t.severity: t.accuracy(reader) for t in trials if t.damage in (damage, clean.damage)
            }
            for reader in clean.answers
        }
        for damage in dict.fromkeys(trial.damage for trial in damaged)
    }
    caption = "Severity 0 is the clean images. No model was trained on this damage or told of it."
    return Picture("robustness", "Accuracy against severity", caption, [charts.severities(panels)])


def second_looks(
    model: GenerativeClassifier, trials: list[Trial], before: str, after: str
) -> list[Picture]:
    """For each kind of damage at its worst, an image that the reader `before` gets wrong."""
    misread = {trial.damage: trial for trial in trials if not trial.right(before).all()}
    columns, draw = [], model.inputs.drawable
    for damage, trial in misread.items():
        wrong = ~trial.right(before)
        mended = wrong & trial.right(after)
        index = int((mended if mended.any() else wrong).argmax())
        belief = model.explain(trial.images[index : index + 1])
        places = [
            trial.targets[index],
            *(trial.answers[r][index].argmax() for r in (before, after)),
        ]
        truth, first, second = (short(label, 10) for label in model.classes[places])
        name = max(damage.removesuffix("_occluder").split("_"), key=len)
        prediction = draw(belief.best(belief.prediction)[0])
        columns.append(
            [
                Cell(draw(belief.observed[0]), f"{name}\ntrue: {truth}\nread: {first}"),
                Cell(prediction, f"read: {second}", marked=bool(trial.right(after)[index])),
                Cell(draw(belief.distrust()[0]), f"{mended.sum()} of {wrong.sum()}\nput right"),
            ]
        )
    if not columns:
        return []
    sound = sum(t.right(before).sum() for t in misread.values())
    spoilt = sum((t.right(before) & ~t.right(after)).sum() for t in misread.values())
    caption = (
        "Of the images that the feed-forward pass gets wrong, the first that inference puts right, "
        "if any, and how many it puts right. It distrusts what is white in the last row. It also "
        f"spoils {spoilt} of the {sound} answers that were right."
    )
    png = grid(
        "image", list(zip(*columns, strict=True)), ["feed-forward", "inferred", "distrusted"]
    )
    return [Picture("second_look", "A second look at damaged images", caption, [png])]
