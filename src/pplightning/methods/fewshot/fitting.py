"""Fitting few-shot experts: everything comes from the labelled examples alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.base import Inputs, take
from pplightning.inputs.sequences import SequenceInputs
from pplightning.methods.fewshot.experts import FewShotExperts, kept, unknown_score
from pplightning.methods.fewshot.images import ImageExperts
from pplightning.methods.fewshot.sequences import SequenceExperts
from pplightning.models import storage
from pplightning.models.classifier import label_array
from pplightning.registry import Spec, build

MAX_CLASSES = 2000
_FOLDS, _HELD_OUT = 4, 400
_RELUCTANCE = 0.3  # nats by which other settings must beat the usual ones on held-out examples


@dataclass(frozen=True)
class Fit:
    model: FewShotExperts
    held_out_accuracy: float | None  # None with one example a class


def fit_experts(inputs: Spec, x: Any, y: Any, settings: Spec, inference: Spec | None = None) -> Fit:
    """`settings` change the defaults of the model's kind, and `inference` its inference."""
    preprocessing = build(inputs, Inputs)
    kind: type[FewShotExperts] = SequenceExperts
    if not isinstance(preprocessing, SequenceInputs):
        kind = ImageExperts
        if len(preprocessing.shape) != 3:
            raise InputError("Few-shot experts take whole images or sequences, not EGEM's views.")
    samples, _ = preprocessing.check(x)
    classes, targets = _classes(y, len(samples))
    groups = [np.flatnonzero(targets == place) for place in range(len(classes))]
    chosen = np.concatenate([group[kept(len(group), kind.MOST)] for group in groups])
    shots = math.ceil(len(chosen) / len(classes))
    options = [choice | settings for choice in kind.CHOICES]
    options = [option for i, option in enumerate(options) if option not in options[:i]]
    specs = [kind.specify(inputs, len(classes), shots, option) for option in options]
    for spec in specs:
        spec["inference"] |= inference or {}
        spec["classes"] = classes.tolist()

    with torch.inference_mode(False), torch.no_grad():
        examples = preprocessing.observe(take(samples, chosen)).values.contiguous()
        owners = torch.from_numpy(targets[chosen])
        if not (folds := _folds(owners)):
            model = _experts(specs[0], examples, owners)
            _calibrate_one_shot(model)
            return Fit(model, None)
        truth = torch.cat([owners[held] for held in folds])
        energies = [_held_out_energy(spec, examples, owners, folds) for spec in specs]
        calibrations = [_calibration(energy, truth, kind.SHARPNESS) for energy in energies]
        losses = [loss + _RELUCTANCE * (i > 0) for i, (_, loss) in enumerate(calibrations)]
        best = losses.index(min(losses))
        model = _experts(specs[best], examples, owners)
        model.sharpness = torch.tensor(calibrations[best][0])
        model.threshold = unknown_score(energies[best]).quantile(0.95, interpolation="higher")
        return Fit(model, (energies[best].argmin(1) == truth).float().mean().item())


def _experts(spec: Spec, examples: Tensor, owners: Tensor) -> FewShotExperts:
    model = storage.create(spec | {"size": len(owners)}, FewShotExperts)  # type: ignore[type-abstract]
    model.exemplars, model.owners = examples, owners
    model.eval().estimate()
    return model


def _held_out_energy(spec: Spec, examples: Tensor, owners: Tensor, folds: list[Tensor]) -> Tensor:
    energies = []
    for held in folds:
        model = _experts(spec, examples[~held], owners[~held])
        energies += [
            model.compete(Observation(x)).energy for x in examples[held].split(model.chunk)
        ]
    return torch.cat(energies)


def _classes(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(y)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"{count} examples need {count} labels, not an array of {labels.shape}.")
    for number, label in enumerate(labels.ravel().tolist()):
        if label is None or (isinstance(label, float) and math.isnan(label)):
            raise InputError(f"Sample {number} has no label.")
    try:
        classes, targets = np.unique(labels.ravel(), return_inverse=True)
    except TypeError:
        raise InputError("The labels must be all text or all numbers.") from None
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{len(classes)} classes are over the limit of {MAX_CLASSES}.")
    return label_array(classes.tolist()), targets


def _folds(owners: Tensor) -> list[Tensor]:
    """Masks of examples to hold out. None takes a class's last example."""
    counts = owners.bincount()
    rank = torch.arange(len(owners)) - (counts.cumsum(0) - counts)[owners]
    share = _FOLDS * math.ceil(_HELD_OUT / len(counts))
    folds: list[Tensor] = []
    for fold in range(_FOLDS):
        held = (rank % _FOLDS == fold) & (counts[owners] > 1) & (rank < share)
        if held.any() and sum(int(earlier.sum()) for earlier in folds) < 0.75 * _HELD_OUT:
            folds.append(held)
    return folds


def _calibration(energy: Tensor, truth: Tensor, median: float) -> tuple[float, float]:
    """The most probable inverse temperature under a log-normal prior, and its −log posterior."""
    logs = torch.linspace(-2, 2, 81)
    candidates = median * logs.exp()
    losses = [functional.cross_entropy(-c * energy, truth, reduction="sum") for c in candidates]
    loss, best = (torch.stack(losses) + 2 * logs.square()).min(0)
    return candidates[best].item(), loss.item()


def _calibrate_one_shot(model: FewShotExperts) -> None:
    """With nothing to hold out, be less sure, and call unknown what is as far as another class."""
    model.sharpness = torch.tensor(0.6 * model.SHARPNESS)
    if len(model.classes) > 2:
        energy = model.compete(Observation(model.exemplars[:_HELD_OUT])).energy
        others = energy.sort(1).values[:, 1:]
        model.threshold = unknown_score(others).median()
