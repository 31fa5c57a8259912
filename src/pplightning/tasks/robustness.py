"""task=robustness: any runs, side by side on a seeded suite of damaged images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pplightning.data.corruptions import NAMES, SEVERITIES, corrupt
from pplightning.errors import InputError, require_count
from pplightning.files import write_csv
from pplightning.predictors import storage
from pplightning.predictors.classifier import Classifier, GenerativeClassifier
from pplightning.predictors.images import ImageInputs
from pplightning.registry import Spec, register
from pplightning.report.content import Findings, Picture
from pplightning.tasks.base import Context, Task

Reader = Callable[[np.ndarray], np.ndarray]  # images → class probabilities


@dataclass(frozen=True)
class _Cell:
    damage: str
    severity: int
    images: np.ndarray
    targets: np.ndarray


@register("robustness")
class Robustness(Task):
    """Each kind and severity of damage gets `samples` images of its own, the same for every model.

    A generative model is scored with and without inference, for which `inference` may stand in. Any
    other is scored with and without a median filter.
    """

    def __init__(
        self,
        others: Sequence[str] | str = (),
        samples: int = 300,
        severities: Sequence[int] = SEVERITIES,
        inference: Spec | None = None,
    ) -> None:
        require_count("samples", samples)
        if not severities or not set(severities) <= set(SEVERITIES):
            raise InputError(f"severities lists some of {list(SEVERITIES)}.")
        self.others = [others] if isinstance(others, str) else others
        self.samples, self.severities, self.inference = samples, severities, inference

    def run(self, context: Context) -> Findings:
        model = context.model
        if not isinstance(model.inputs, ImageInputs):
            raise InputError("task=robustness needs a model of images.")
        if self.inference is None:
            return self._compare(context)
        with context.generative("robustness").inferring(**self.inference):
            return self._compare(context)

    def _compare(self, context: Context) -> Findings:
        from torchmetrics.functional.classification import multiclass_calibration_error

        model, findings = context.model, Findings()
        readers, cells = dict(self._readers(context)), list(self._cells(context))
        answers = {name: [read(cell.images) for cell in cells] for name, read in readers.items()}
        table = {
            name: [
                float(np.mean(p.argmax(1) == cell.targets))
                for p, cell in zip(found, cells, strict=True)
            ]
            for name, found in answers.items()
        }
        truth = torch.from_numpy(np.concatenate([cell.targets for cell in cells[1:]]))
        for name, found in answers.items():
            probabilities = torch.from_numpy(np.concatenate(found[1:])).clamp(0, 1)
            error = multiclass_calibration_error(probabilities, truth, len(model.classes))
            findings.metrics[f"damaged/{name}/accuracy"] = float(np.mean(table[name][1:]))
            findings.metrics[f"damaged/{name}/calibration_error"] = error.item()
        rows = [[c.damage, c.severity, *(table[n][i] for n in table)] for i, c in enumerate(cells)]
        write_csv(context.folder / "robustness.csv", ["damage", "severity", *table], rows)
        if context.figures:
            if isinstance(model, GenerativeClassifier):
                before, after = list(answers.values())[:2]
                findings.pictures += _second_looks(model, cells, before, after)
            if len(self.severities) > 1:
                findings.pictures.append(_curves(cells, table))
        return findings

    def _readers(self, context: Context) -> Iterator[tuple[str, Reader]]:
        models = {context.name: context.model}
        for path in self.others:
            checkpoint = storage.read(path)
            other = storage.as_classifier(storage.restore(checkpoint), path)
            if other.classes.tolist() != context.model.classes.tolist():
                raise InputError(f"{path} has other classes than the model.")
            name = checkpoint["pplightning"]["run"].get("name", "saved")
            models[name if name not in models else f"{name} {len(models)}"] = other.to(
                context.model.device
            )
        for name, model in models.items():
            if isinstance(model, GenerativeClassifier):
                yield f"{name}, feed-forward", partial(_feed_forward, model)
                yield name, model.predict_proba
            else:
                yield name, model.predict_proba
                yield f"{name}, median filter", partial(_filtered, model)

    def _cells(self, context: Context) -> Iterator[_Cell]:
        """Clean images first."""
        model, samples = context.model, context.samples
        assert isinstance(model.inputs, ImageInputs)
        targets = (
            np.full(len(samples), -1) if samples.labels is None else samples.targets(model.classes)
        )
        if not len(known := np.flatnonzero(targets >= 0)):
            raise InputError(
                "task=robustness needs images that are labelled with the model's classes."
            )
        order = np.random.default_rng(0).permutation(known)
        kinds = [("none", 0), *((name, level) for name in NAMES for level in self.severities)]
        for number, (name, level) in enumerate(kinds):
            count = min(self.samples, len(order))
            chosen = order.take(np.arange(count) + number * count, mode="wrap")
            images = ImageInputs.observe(
                model.inputs, *model.inputs.check(samples[chosen].x)
            ).values
            damaged: Tensor = corrupt(images, name, level) if level else images
            yield _Cell(name, level, damaged.permute(0, 2, 3, 1).numpy(), targets[chosen])


def _feed_forward(model: GenerativeClassifier, images: np.ndarray) -> np.ndarray:
    with model.inferring(steps=0, start={"part": "guess"}):
        return model.predict_proba(images)


def _filtered(model: Classifier, images: np.ndarray) -> np.ndarray:
    from scipy.ndimage import median_filter

    return model.predict_proba(median_filter(images, (1, 3, 3, 1)))


def _curves(cells: list[_Cell], table: dict[str, list[float]]) -> Picture:
    from pplightning.report import charts

    panels = {}
    for damage in NAMES:
        chosen = [i for i, cell in enumerate(cells) if cell.damage in ("none", damage)]
        panels[damage.replace("_", " ")] = {
            name: {cells[i].severity: scores[i] for i in chosen} for name, scores in table.items()
        }
    caption = "Severity 0 is the clean images. No model was trained on this damage or told of it."
    return Picture("robustness", "Accuracy against severity", caption, [charts.severities(panels)])


def _second_looks(
    model: GenerativeClassifier,
    cells: list[_Cell],
    before: list[np.ndarray],
    after: list[np.ndarray],
) -> list[Picture]:
    """For each kind of damage, the first image that the feed-forward pass misreads."""
    from pplightning.report.canvas import short
    from pplightning.report.samples import Cell, grid

    rows: list[list[Cell]] = [[], [], []]
    shown = set()
    for cell, first, second in reversed(list(zip(cells, before, after, strict=True))[1:]):
        for i in np.flatnonzero(first.argmax(1) != cell.targets)[: cell.damage not in shown]:
            shown.add(cell.damage)
            belief, draw = model.explain(cell.images[i : i + 1]), model.inputs.drawable
            wrong, right = (short(model.classes[p[i].argmax()], 10) for p in (first, second))
            truth, fixed = (
                short(model.classes[cell.targets[i]], 10),
                second[i].argmax() == cell.targets[i],
            )
            name = max(cell.damage.removesuffix("_occluder").split("_"), key=len)
            rows[0].insert(0, Cell(draw(belief.observed[0]), f"{name}: {truth}\nseen as {wrong}"))
            rows[1].insert(
                0, Cell(draw(belief.best(belief.prediction)[0]), f"read as {right}", marked=fixed)
            )
            rows[2].insert(0, Cell(draw(belief.distrust()[0])))
    if not shown:
        return []
    caption = (
        "For each kind of damage, the first image that the feed-forward pass gets wrong. Inference "
        "then explains it, distrusting what is white in the last row. Green marks a right answer."
    )
    png = grid("image", rows, ["feed-forward", "inferred", "distrusted"])
    return [Picture("second_look", "A second look at damaged images", caption, [png])]
