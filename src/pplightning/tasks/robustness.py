"""task=robustness: any runs, side by side on damaged images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pplightning.data.corruptions import NAMES, SEVERITIES, corrupt
from pplightning.data.readers.damaged_sets import CLEAN, Damaged, read_damaged
from pplightning.data.split import Split
from pplightning.errors import InputError, require_count
from pplightning.files import write_csv
from pplightning.inputs.base import Samples
from pplightning.inputs.images import ImageInputs
from pplightning.models import storage
from pplightning.models.classifier import Classifier
from pplightning.models.generative import GenerativeClassifier
from pplightning.registry import Spec, register
from pplightning.report.content import Findings
from pplightning.tasks.base import Context, Task
from pplightning.tasks.scores import calibration_error
from pplightning.tasks.trial import Trial

Reader = Callable[[np.ndarray], np.ndarray]  # images → class probabilities


@register("robustness")
class Robustness(Task):
    """Scores the model and `others` on the same damaged images.

    They come from `corruptions`, a file or a folder, or else from the seeded suite. `samples` is
    the most for each kind and severity: by default all of a file's, and 300 for the suite.

    A generative model is scored with and without inference, for which `inference` may stand in. Any
    other is scored with and without a median filter.
    """

    def __init__(
        self,
        others: Sequence[str] | str = (),
        samples: int | None = None,
        severities: Sequence[int] = SEVERITIES,
        inference: Spec | None = None,
        corruptions: str | None = None,
    ) -> None:
        if samples is not None:
            require_count("samples", samples)
        if not severities or not set(severities) <= set(SEVERITIES):
            raise InputError(f"severities lists some of {list(SEVERITIES)}.")
        self.others = [others] if isinstance(others, str) else others
        self.samples, self.severities, self.inference = samples, severities, inference
        self.corruptions = corruptions

    def run(self, context: Context) -> Findings:
        from pplightning.tasks.robustness_report import curves, second_looks, table

        model = context.model
        if self.inference:
            model = context.generative("robustness").using(**self.inference)
        parts = self._suite(context) if self.corruptions is None else self._given(model)
        readers = dict(self._readers(context, model))
        trials = []
        for part in parts:
            answers = {name: read(part.images) for name, read in readers.items()}
            trials.append(Trial(part.damage, part.severity, part.images, part.labels, answers))
        harmed = [trial for trial in trials if trial.severity]
        findings = _score(harmed)
        findings.tables.append(table(trials, findings.metrics))
        if context.figures and isinstance(model, GenerativeClassifier):
            findings.pictures += second_looks(model, harmed, *list(readers)[:2])
        if context.figures and len({trial.severity for trial in harmed}) > 1:
            findings.pictures.append(curves(trials))
        rows = ([t.damage, t.severity, *map(t.accuracy, readers)] for t in trials)
        write_csv(context.folder / "robustness.csv", ["damage", "severity", *readers], rows)
        return findings

    def _given(self, model: Classifier) -> list[Damaged]:
        """The parts of `corruptions`, with each label as its place among the model's classes."""
        if not isinstance(model.inputs, ImageInputs):
            raise InputError("task=robustness needs a model of images.")
        parts = []
        for part in read_damaged(Path(str(self.corruptions)).expanduser()):
            split = Split.numbered(part.images[: self.samples], part.labels[: self.samples])
            if ((targets := split.targets(model.classes)) < 0).any():
                raise InputError(
                    f"{self.corruptions} has the label {part.labels[targets.argmin()]}, "
                    "which is not one of the model's classes."
                )
            parts.append(replace(part, images=part.images[: self.samples], labels=targets))
        return parts

    def _readers(self, context: Context, first: Classifier) -> Iterator[tuple[str, Reader]]:
        models = {context.name: first}
        for path in self.others:
            checkpoint = storage.read(path)
            other = storage.as_classifier(storage.restore(checkpoint), path)
            if other.classes.tolist() != context.model.classes.tolist():
                raise InputError(f"{path} has other classes than the model.")
            name = checkpoint["pplightning"]["run"].get("name", "saved")
            name = Path(path).name if name in models else name
            name += f" {len(models)}" * (name in models)
            models[name] = other.to(context.model.device)
        for name, model in models.items():
            if isinstance(model, GenerativeClassifier):
                yield f"{name}, feed-forward", model.using(steps=0).predict_proba
                yield name, model.predict_proba
            else:
                yield name, model.predict_proba
                yield f"{name}, median filter", partial(_filtered, model)

    def _suite(self, context: Context) -> Iterator[Damaged]:
        """Clean images first. Each kind and severity of damage gets images of its own."""
        targets = context.samples.targets(context.model.classes)
        if not len(known := np.flatnonzero(targets >= 0)):
            raise InputError("task=robustness needs images labelled with the model's classes.")
        order, count = (
            np.random.default_rng(0).permutation(known),
            min(self.samples or 300, len(known)),
        )
        kinds = [(CLEAN, 0), *((name, level) for name in NAMES for level in self.severities)]
        for number, (damage, severity) in enumerate(kinds):
            chosen = order.take(np.arange(count) + number * count, mode="wrap")
            images = damaged(context.model, context.samples[chosen].x, damage, severity)
            yield Damaged(damage, severity, images, targets[chosen])


def damaged(model: Classifier, x: Samples, damage: str, severity: int) -> np.ndarray:
    """Raw images at the model's size, with the damage unless its severity is 0."""
    if not isinstance(inputs := model.inputs, ImageInputs):
        raise InputError("The suite of damage needs a model of images.")
    images = ImageInputs.observe(inputs, inputs.check(x)[0]).values  # upright, also for rows
    return (corrupt(images, damage, severity) if severity else images).permute(0, 2, 3, 1).numpy()


def _filtered(model: Classifier, images: np.ndarray) -> np.ndarray:
    from scipy.ndimage import median_filter

    return model.predict_proba(median_filter(images, (1, 3, 3, 1)[: images.ndim]))


def _score(trials: list[Trial]) -> Findings:
    metrics, truth = {}, np.concatenate([trial.targets for trial in trials])
    for name in trials[0].answers:
        answers = np.concatenate([trial.answers[name] for trial in trials])
        metrics[f"damaged/{name}/accuracy"] = float((answers.argmax(1) == truth).mean())
        metrics[f"damaged/{name}/calibration_error"] = calibration_error(answers, truth)
    return Findings(metrics)
