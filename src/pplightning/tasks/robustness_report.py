"""The table and the figures of task=robustness."""

import numpy as np

from pplightning.models.generative import GenerativeClassifier
from pplightning.report import charts
from pplightning.report.canvas import short
from pplightning.report.content import Picture, Table
from pplightning.report.samples import Cell, grid
from pplightning.tasks.trial import Trial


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
    title = f"Accuracy on damaged images, {len(trials[-1].targets)} for each kind and severity"
    return Table(title, ["Damage", *readers], rows)


def curves(trials: list[Trial]) -> Picture:
    """Clean images, if there are any, start every curve."""
    panels = {
        damage.replace("_", " "): {
            reader: {
                t.severity: t.accuracy(reader)
                for t in trials
                if t.damage == damage or not t.severity
            }
            for reader in trials[0].answers
        }
        for damage in dict.fromkeys(trial.damage for trial in trials if trial.severity)
    }
    caption = "Severity 0 is the clean images. No model is told which damage it faces."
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
        name = "\n".join(short(word, 10) for word in damage.split("_") if word != "and")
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
