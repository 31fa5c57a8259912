"""Fitting few-shot experts: everything comes from the labelled examples alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Observation, Solution
from pplightning.inference.free_energy import total
from pplightning.methods.fewshot.precisions import fitted_factors
from pplightning.models.calibration import Calibration
from pplightning.models.labels import class_numbers, sorted_classes
from pplightning.registry import Spec

if TYPE_CHECKING:
    from pplightning.methods.fewshot.classifier import FewShotExperts

M = TypeVar("M", bound="FewShotExperts")

MAX_CLASSES = 2000
_FOLDS, _HELD_OUT = 4, 400
_RELUCTANCE = 0.3  # nats by which other settings must beat the usual ones on held-out examples
_ONE_SHOT = 0.6  # of the usual precisions, where nothing can be held out


@dataclass(frozen=True)
class HeldOut:
    """How examples were classified while they were left out of the model."""

    examples: Sequence[int]  # their numbers, from the one whose label was least believed
    truth: Sequence[int]
    answers: Sequence[int]

    def confusion(self, classes: int) -> np.ndarray:
        from torchmetrics.functional.classification import multiclass_confusion_matrix

        answers, truth = torch.tensor(self.answers), torch.tensor(self.truth)
        return multiclass_confusion_matrix(answers, truth, classes).numpy()

    def mistakes(self) -> list[tuple[int, int, int]]:
        rows = zip(self.examples, self.truth, self.answers, strict=True)
        return [(example, truth, answer) for example, truth, answer in rows if truth != answer]


def kept(targets: np.ndarray, most: int, newest: int = 0) -> np.ndarray:
    """Up to `most` examples a class, in order: the last `newest`, then the same random few."""
    random = np.random.default_rng(0).random(len(targets))
    random[len(targets) - newest :] -= 1
    groups = (np.flatnonzero(targets == place) for place in range(targets.max() + 1))
    return np.concatenate([np.sort(group[random[group].argsort()[:most]]) for group in groups])


def classes_of(labels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each label's place among them."""
    if len(classes := sorted_classes(labels)) > MAX_CLASSES:
        raise InputError(f"{len(classes)} classes are over the limit of {MAX_CLASSES}.")
    return classes, class_numbers(labels, classes)


def learnt(
    base: M, examples: Observation, labels: Sequence[Any], names: Sequence[str], newest: int = 0
) -> M:
    """A model like `base`, fitted to these examples.

    Copies count once, or each would vouch for the other when held out. A copy among the `newest`
    replaces an older one, and so corrects its label.
    """
    rows = [row.tobytes() for row in examples.values.flatten(1).cpu().numpy()]
    first = len(rows) - newest
    new = set(rows[first:])
    pairs = {(row, labels[i]): i for i, row in enumerate(rows) if i >= first or row not in new}
    distinct = np.array(sorted(pairs.values()))
    classes, targets = classes_of([labels[i] for i in distinct])
    order = kept(targets, base.MOST, int((distinct >= first).sum()))
    chosen = distinct[order]
    examples = examples[torch.from_numpy(chosen).to(base.device)]
    owners = torch.from_numpy(targets[order]).to(base.device)

    def holding(some: Tensor, choice: Spec) -> M:
        known = [names[number] for number in chosen[some.cpu().numpy()]]
        present, places = owners[some].unique(return_inverse=True)
        return base.holding(examples[some], places, classes[present.cpu().numpy()], known, choice)

    everyone = owners >= 0
    choices = [c for c in base.CHOICES if not c.keys() & base.asked["settings"].keys()] or [{}]
    if not (folds := _folds(owners)):
        return _one_shot(lambda some: holding(some, choices[0]), examples, owners)
    numbers = torch.cat([held.nonzero()[:, 0] for held in folds])
    trials: list[tuple[float, Spec, list[tuple[M, Observation, Solution]], Tensor, Tensor]] = []
    for choice in choices if len(owners) <= _HELD_OUT else choices[:1]:  # many examples need none
        parts = [part for held in folds for part in _solved(holding(~held, choice), examples[held])]
        energies = torch.cat([torch.stack([*s.energies.values()], 2) for _, _, s in parts])
        factors, loss = fitted_factors(energies, owners[numbers], base.SPREAD)
        trials.append((loss + _RELUCTANCE * bool(trials), choice, parts, energies, factors))
        trials = [min(trials, key=lambda trial: trial[0])]
    _, choice, parts, energies, factors = trials[0]

    model = holding(everyone, choice)
    by_name = dict(zip(parts[0][2].energies, factors.tolist(), strict=True))
    _reweigh(model, by_name)
    scores = []
    for twin, some, solution in parts:
        _reweigh(twin, by_name)
        scores.append(twin.strangeness(_reweighed(solution, by_name), some))
    model.calibration = Calibration(threshold=model.threshold_for(torch.cat(scores)))
    belief = (-energies @ factors.to(energies)).log_softmax(1)
    doubted = belief.gather(1, owners[numbers, None])[:, 0].argsort()
    columns = (column[doubted].tolist() for column in (numbers, owners[numbers], belief.argmax(1)))
    if len(classes) > 1:  # or every answer would be right
        model.held_out = HeldOut(*columns)
        model.spec = model.spec | {"held_out": vars(model.held_out)}
    return model


def _solved(model: M, examples: Observation) -> list[tuple[M, Observation, Solution]]:
    """The model, each chunk of the examples, and its solution."""
    chunks = (examples[i : i + model.chunk] for i in range(0, len(examples), model.chunk))
    return [(model, chunk, model.engine.solve(chunk)) for chunk in chunks]


def _reweigh(model: "FewShotExperts", factors: dict[str, float]) -> None:
    """Set the model's precisions to these multiples of the usual ones."""
    usual = model.usual_precisions()
    model.set_precisions(usual | {name: usual.get(name, 1) * f for name, f in factors.items()})


def _reweighed(solution: Solution, factors: dict[str, float]) -> Solution:
    energies = {name: energy * factors[name] for name, energy in solution.energies.items()}
    return replace(solution, energies=energies, free_energy=total(energies))


def _folds(owners: Tensor) -> list[Tensor]:
    """Masks of examples to hold out. None takes a class's last example."""
    counts = owners.bincount()
    rank = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
    share = _FOLDS * math.ceil(_HELD_OUT / len(counts))
    folds: list[Tensor] = []
    for fold in range(_FOLDS):
        held = (rank % _FOLDS == fold) & (counts[owners] > 1) & (rank < share)
        if held.any() and sum(int(earlier.sum()) for earlier in folds) < 0.75 * _HELD_OUT:
            folds.append(held)
    return folds


def _one_shot(holding: Callable[[Tensor], M], examples: Observation, owners: Tensor) -> M:
    """With no example to hold out, be less sure, and hold out whole classes as strangers."""

    def unsure(some: Tensor) -> M:
        model = holding(some)
        _reweigh(model, dict.fromkeys(model.usual_precisions(), _ONE_SHOT))
        return model

    scores = [examples.values.new_zeros(0)]
    for fold in range(min(_FOLDS, len(owners)) if len(owners) > 1 else 0):
        held = (owners % _FOLDS == fold) & (owners < _HELD_OUT)
        parts = _solved(unsure(~held), examples[held])
        scores += [twin.strangeness(solution, some) for twin, some, solution in parts]
        if len(owners) > _HELD_OUT // _FOLDS:
            break  # one fold has strangers enough
    model = unsure(owners >= 0)
    model.calibration = Calibration(threshold=model.threshold_below(torch.cat(scores)))
    return model
