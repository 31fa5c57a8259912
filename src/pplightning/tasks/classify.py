"""task=classify: a label for every sample, and the scores where the true labels are known."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from pplightning import ranks
from pplightning.data.split import Split
from pplightning.files import write_csv
from pplightning.inference.belief import concatenate
from pplightning.models.classifier import Classifier, Readout
from pplightning.models.generative import GenerativeClassifier
from pplightning.registry import register
from pplightning.report.content import Example, Findings, Picture, Table
from pplightning.tasks.base import Context, Task
from pplightning.tasks.scores import calibration_error, confusion

# How many samples are drawn, printed in the terminal, and listed in the report's table.
_SHOWN, _PRINTED, _LISTED = 16, 10, 500
_BLOCK = 256  # rows of predictions.csv


@register("classify")
class Classify(Task):
    """With `compare`, a generative model is also scored before any update of its beliefs."""

    sharded = True

    def __init__(self, compare: bool = False) -> None:
        self.compare = compare

    def run(self, context: Context, write_predictions: bool = True) -> Findings:
        model, samples = context.model, context.samples
        readout, before = _classify_on_all_ranks(model, samples), None
        if self.compare and isinstance(model, GenerativeClassifier):
            before = _classify_on_all_ranks(model.using(steps=0), samples).probabilities
        if ranks.rank() > 0:
            return Findings()
        if write_predictions:
            _write_predictions(context, readout)

        confidence, predicted = (values.numpy() for values in readout.probabilities.max(1))
        targets = samples.targets(model.classes)
        wrong = (targets >= 0) & (predicted != targets)
        flagged = np.zeros_like(wrong) if readout.unknown is None else readout.unknown.numpy()

        findings = Findings(notes=[] if context.input is None else list(samples.notes))
        findings.notes += samples.unmatched(model.classes)
        if (targets >= 0).any():
            findings.add(_score(context, readout.probabilities, before, targets))
        else:
            findings.notes += [
                f"{name}: {model.classes[predicted[i]]} ({confidence[i]:.1%})"
                for i, name in enumerate(samples.ids[:_PRINTED])
            ]
        if flagged.any():
            names = ", ".join(map(str, samples.ids[flagged][:_PRINTED]))
            more = ", …" if flagged.sum() > _PRINTED else ""
            findings.notes.append(
                f"{flagged.sum():,} of {len(samples):,} samples are flagged unknown: {names}{more}"
            )
        if len(doubtful := np.flatnonzero(flagged | wrong)):
            findings.tables.append(_doubts(context, readout, doubtful, flagged))
        if context.figures:
            mistakes = np.flatnonzero(wrong)[np.argsort(-confidence[wrong], kind="stable")]
            shown = (mistakes if len(mistakes) else np.arange(len(samples)))[:_SHOWN]
            findings.examples = _examples(context, samples[shown], readout.probabilities[shown])
            findings.pictures.append(_decisions(findings.examples, bool(len(mistakes))))
        return findings


def _classify_on_all_ranks(model: Classifier, samples: Split) -> Readout:
    """Each rank classifies a run of the samples, and all get the whole result in input order."""
    if ranks.count() == 1:
        return model.classify(samples.x)
    model.inputs.check(samples.x)  # so that an error numbers the sample as the user does
    own = np.array_split(np.arange(len(samples)), ranks.count())[ranks.rank()]
    parts = ranks.from_all(model.classify(samples[own].x) if len(own) else None)
    return concatenate([part for part in parts if part is not None])


def _write_predictions(context: Context, readout: Readout) -> None:
    classes = context.model.classes
    probabilities = readout.probabilities.double().numpy()
    columns = {
        "id": context.samples.ids,
        "label": classes[probabilities.argmax(1)],
        "confidence": probabilities.max(1).round(6),
    }
    if readout.free_energy is not None:
        columns["free_energy"] = readout.free_energy.double().numpy().round(3)
    columns |= {f"p_{name}": p for name, p in zip(classes, probabilities.T.round(6), strict=True)}
    if readout.unknown_score is not None and readout.unknown is not None:
        columns["unknown_score"] = readout.unknown_score.double().numpy().round(4)
        columns["unknown"] = readout.unknown.long().numpy()
    rows = zip(*(_as_python(column) for column in columns.values()), strict=True)
    write_csv(context.folder / "predictions.csv", list(columns), rows)


def _as_python(column: np.ndarray) -> Iterator[Any]:
    """Python's own numbers take four times the memory, so they are made a block at a time."""
    for first in range(0, len(column), _BLOCK):
        yield from column[first : first + _BLOCK].tolist()


def _score(context: Context, after: Tensor, before: Tensor | None, targets: np.ndarray) -> Findings:
    """Score the probabilities `after` inference, and if given those `before` it."""
    known, classes, findings = targets >= 0, context.model.classes, Findings()
    prefix, targets, answers = context.split, targets[known], after.numpy()[known]
    counts = confusion(answers, targets)
    findings.metrics[f"{prefix}/accuracy"] = float(counts.trace() / len(targets))
    if before is not None:
        right = before.numpy()[known].argmax(1) == targets
        findings.metrics[f"{prefix}/feedforward_accuracy"] = float(right.mean())
    if len(classes) > 1:
        findings.metrics[f"{prefix}/calibration_error"] = calibration_error(answers, targets)
    findings.notes.append(f"The {prefix} scores cover {len(targets):,} of {len(known):,} samples.")
    if context.figures and len(classes) > 1:
        from pplightning.report import charts

        caption = f"How the {len(targets):,} samples were classified."
        png = charts.confusion(counts, classes.tolist())
        findings.pictures.append(Picture("confusion", "Confusion matrix", caption, [png]))
    return findings


def _doubts(context: Context, readout: Readout, chosen: np.ndarray, flagged: np.ndarray) -> Table:
    """A table of the `chosen` samples, which are those that were mistaken or flagged."""
    samples, classes = context.samples, context.model.classes
    rows = [
        [
            str(samples.ids[i]),
            "" if samples.labels is None else str(samples.labels[i]),
            f"{classes[readout.probabilities[i].argmax()]} ({readout.probabilities[i].max():.0%})",
            "yes" * int(flagged[i]),
        ]
        for i in chosen[:_LISTED]
    ]
    caption = f"The first {_LISTED} of {len(chosen):,}." * (len(chosen) > _LISTED)
    title = f"Mistaken or flagged samples{f' in {context.split}' * (context.input is None)}"
    return Table(title, ["Sample", "Label", "Read as", "Unknown"], rows, caption)


def _examples(context: Context, samples: Split, probabilities: Tensor) -> list[Example]:
    """Each input as the model saw it, with its answer and the prediction that explains it best."""
    model, look = context.model, context.look()
    if isinstance(model, GenerativeClassifier):
        belief = model.explain(samples.x)
        observed, explained = look.draw(belief.observed), look.draw(belief.best(belief.prediction))
    else:
        observed = np.concatenate([look.draw(chunk.values) for chunk in model.observe(samples.x)])
        explained = None
    return [
        Example(
            id=str(samples.ids[i]),
            label=str(model.classes[probabilities[i].argmax()]),
            truth=None if target < 0 else str(model.classes[target]),
            confidence=probabilities[i].max().item(),
            look=look,
            observed=observed[i],
            explanation=None if explained is None else explained[i],
        )
        for i, target in enumerate(samples.targets(model.classes))
    ]


def _decisions(examples: list[Example], mistakes: bool) -> Picture:
    from pplightning.report.samples import decisions

    name = "mistakes" if mistakes else "predictions"
    title = "The most confident mistakes" if mistakes else "Predictions"
    caption = "Each input as the model saw it, with the class it was given."
    if examples[0].explanation is not None:
        caption += " Under it is the model's best explanation."
    return Picture(name, title, caption, [decisions(examples)])
