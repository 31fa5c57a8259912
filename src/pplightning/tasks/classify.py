"""task=classify: a label for every sample, and the scores where the true labels are known."""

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

_SHOWN, _PRINTED, _LISTED = 16, 10, 500  # samples: drawn, in the terminal, in the report's table


@register("classify")
class Classify(Task):
    """With `compare`, a generative model is also scored before any update of its beliefs."""

    sharded = True

    def __init__(self, compare: bool = False) -> None:
        self.compare = compare

    def run(self, context: Context) -> Findings:
        model, samples, findings = context.model, context.samples, Findings()
        readout = classify_sharded(model, samples)
        before = None
        if self.compare and isinstance(model, GenerativeClassifier):
            before = classify_sharded(model.using(steps=0), samples).probabilities
        if ranks.rank() > 0:
            return findings
        if context.split == "test" or context.input is not None:
            _write_predictions(context, readout)

        confidence, predicted = (values.numpy() for values in readout.probabilities.max(1))
        targets = samples.targets(model.classes)
        known = targets >= 0
        if known.any():
            findings = _score(context, readout.probabilities, before, targets)
            wrong = np.flatnonzero(known & (predicted != targets))
            shown = wrong[np.argsort(-confidence[wrong], kind="stable")]
        else:
            shown = np.arange(len(samples))
            findings.notes += [
                f"{samples.ids[i]}: {model.classes[predicted[i]]} ({confidence[i]:.1%})"
                for i in shown[:_PRINTED]
            ]
        findings.notes[:0] = samples.unmatched(model.classes)
        if context.input is not None:
            findings.notes[:0] = samples.notes
        flagged = (
            np.zeros(len(samples), bool) if readout.unknown is None else readout.unknown.numpy()
        )
        if flagged.any():
            names = ", ".join(map(str, samples.ids[flagged][:_PRINTED]))
            more = ", …" * int(flagged.sum() > _PRINTED)
            findings.notes.append(
                f"{flagged.sum():,} of {len(samples):,} samples are flagged unknown: {names}{more}"
            )
        if len(doubtful := np.flatnonzero(flagged | (known & (predicted != targets)))):
            findings.tables.append(_doubts(context, readout, doubtful, flagged))
        if context.figures:
            mistakes = bool(known.any() and len(shown))
            shown = (shown if len(shown) else np.arange(len(samples)))[:_SHOWN]
            findings.examples = [
                Example(str(samples.ids[i]), str(model.classes[predicted[i]]),
                        str(model.classes[targets[i]]) if known[i] else None,
                        float(confidence[i]), context.look(), observed, explanation)
                for i, (observed, explanation) in zip(
                    shown, _drawables(model, samples[shown]), strict=True
                )
            ]  # fmt: skip
            findings.pictures.append(_decisions(findings.examples, mistakes))
        return findings


def classify_sharded(model: Classifier, samples: Split) -> Readout:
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
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    write_csv(context.folder / "predictions.csv", list(columns), rows)


def _score(context: Context, after: Tensor, before: Tensor | None, targets: np.ndarray) -> Findings:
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


def _drawables(model: Classifier, samples: Split) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Each input as the model saw it, with the prediction that explains it best."""
    draw = model.inputs.drawable
    if not isinstance(model, GenerativeClassifier):
        return [(seen, None) for chunk in model.observe(samples.x) for seen in draw(chunk.values)]
    belief = model.explain(samples.x)
    return list(zip(draw(belief.observed), draw(belief.best(belief.prediction)), strict=True))


def _decisions(examples: list[Example], mistakes: bool) -> Picture:
    from pplightning.report.samples import decisions

    name, title = ("mistakes", "The most confident mistakes") if mistakes else (
        "predictions", "Predictions")  # fmt: skip
    caption = "Each input as the model saw it, with the class it was given."
    if examples[0].explanation is not None:
        caption += " Under it is the model's best explanation."
    return Picture(name, title, caption, [decisions(examples)])
