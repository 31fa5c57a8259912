"""Fitting few-shot experts: everything comes from the labelled examples alone.

A model is its examples, so there is nothing to train. What is left to fit is how much each term
counts, and from which score an input is unknown. Both are read from folds: some examples are held
out, and a model of the others classifies them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Observation, Solution
from pplightning.inference.free_energy import total
from pplightning.methods.fewshot.grouping import kept, ranks
from pplightning.methods.fewshot.precisions import fitted_factors
from pplightning.models.calibration import Calibration
from pplightning.models.labels import class_numbers, sorted_classes
from pplightning.registry import Spec

if TYPE_CHECKING:
    from pplightning.methods.fewshot.classifier import FewShotExperts

M = TypeVar("M", bound="FewShotExperts")

MAX_CLASSES = 2000
_FOLDS = 4
_HELD_OUT = 400  # about this many held-out examples are enough
_RELUCTANCE = 0.3  # nats by which other settings must beat the usual ones on held-out examples
_ONE_SHOT = 0.6  # the factor on the usual precisions where nothing can be held out


@dataclass(frozen=True)
class HeldOut:
    """How examples were classified while they were left out of the model."""

    examples: Sequence[int]  # their numbers, starting with the one whose label was least believed
    truth: Sequence[int]
    answers: Sequence[int]

    def confusion(self, classes: int) -> np.ndarray:
        from torchmetrics.functional.classification import multiclass_confusion_matrix

        answers, truth = torch.tensor(self.answers), torch.tensor(self.truth)
        return multiclass_confusion_matrix(answers, truth, classes).numpy()

    def mistakes(self) -> list[tuple[int, int, int]]:
        """The number, the true class and the answer of each example that was read wrongly."""
        rows = zip(self.examples, self.truth, self.answers, strict=True)
        return [(example, truth, answer) for example, truth, answer in rows if truth != answer]


def classes_of(labels: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each label's place among them."""
    if len(classes := sorted_classes(labels)) > MAX_CLASSES:
        raise InputError(f"{len(classes)} classes are over the limit of {MAX_CLASSES}.")
    return classes, class_numbers(labels, classes)


def learnt(
    base: M, examples: Observation, labels: Sequence[Any], names: Sequence[str], newest: int = 0
) -> M:
    """A model like `base`, fitted to these examples. The last `newest` have just been added."""
    distinct = _distinct(examples, labels, newest)
    classes, owners = classes_of([labels[i] for i in distinct])
    order = kept(owners, base.MOST, int((distinct >= len(labels) - newest).sum()))
    whole = base.holding(
        examples[torch.from_numpy(distinct[order]).to(base.device)],
        torch.from_numpy(owners[order]).to(base.device),
        classes,
        [names[i] for i in distinct[order]],
    )
    choices = [c for c in base.CHOICES if not c.keys() & base.asked["settings"].keys()] or [{}]
    if not (folds := _folds(whole.owners)):
        return _one_shot(whole, choices[0])
    # With many examples the choice hardly matters, and trying each would take long.
    return _cross_validated(whole, folds, choices if len(order) <= _HELD_OUT else choices[:1])


def _distinct(examples: Observation, labels: Sequence[Any], newest: int) -> np.ndarray:
    """The numbers of the examples without copies, which would vouch for each other when held out.

    A copy among the `newest` replaces an older one whatever its label, and so corrects that.
    """
    rows = [row.tobytes() for row in examples.values.flatten(1).cpu().numpy()]
    first = len(rows) - newest
    new = set(rows[first:])
    pairs = {(row, labels[i]): i for i, row in enumerate(rows) if i >= first or row not in new}
    return np.array(sorted(pairs.values()))


def _folds(owners: Tensor) -> list[Tensor]:
    """Masks of examples to hold out. A class's only example is never among them."""
    counts, rank = owners.bincount(), ranks(owners)
    able = counts > 1
    # Among very many classes only every few take part, or time would grow with their square.
    able &= able.cumsum(0) % max(1, math.ceil(int(able.sum()) / _HELD_OUT)) == 0
    eligible = able[owners] & (rank < _FOLDS * math.ceil(_HELD_OUT / len(counts)))
    folds: list[Tensor] = []
    for fold in range(_FOLDS):
        held = eligible & (rank % _FOLDS == fold)
        if held.any() and sum(int(earlier.sum()) for earlier in folds) < 0.75 * _HELD_OUT:
            folds.append(held)
    return folds


def _cross_validated(whole: M, folds: Sequence[Tensor], choices: Sequence[Spec]) -> M:
    """The model under the settings and precisions that best predict the held-out examples.

    Only one fold's model exists at a time, so each is built again once the precisions are known.
    """
    numbers = torch.cat([held.nonzero()[:, 0] for held in folds])
    truth = whole.owners[numbers]
    trials = list(zip(*(_solutions(whole, held, choices) for held in folds), strict=True))
    energies = [
        torch.cat([torch.stack([*s.energies.values()], 2) for fold in trial for s in fold])
        for trial in trials
    ]
    fits = [fitted_factors(each, truth, whole.SPREAD) for each in energies]
    best = int(np.argmin([loss + _RELUCTANCE * (i > 0) for i, (_, loss) in enumerate(fits)]))
    choice, solutions, (factors, _) = choices[best], trials[best], fits[best]
    by_term = dict(zip(solutions[0][0].energies, factors.tolist(), strict=True))

    scores = []
    for held, solved in zip(folds, solutions, strict=True):
        rest = _reweighed(whole.subset(~held).with_settings(choice), by_term)
        for chunk, solution in zip(whole.chunks(whole.examples[held]), solved, strict=True):
            parts = {name: energy * by_term[name] for name, energy in solution.energies.items()}
            solution = replace(solution, energies=parts, free_energy=total(parts))
            scores.append(rest.strangeness(solution, chunk))

    model = _reweighed(whole.with_settings(choice), by_term)
    model.calibration = Calibration(threshold=model.threshold_for(torch.cat(scores)))
    if len(model.classes) > 1:  # with one class, every answer would be right
        belief = (-energies[best] @ factors.to(energies[best])).log_softmax(1)
        doubted = belief.gather(1, truth[:, None])[:, 0].argsort()
        model.held_out = HeldOut(*(c[doubted].tolist() for c in (numbers, truth, belief.argmax(1))))
        model.spec = model.spec | {"held_out": vars(model.held_out)}
    return model


@torch.inference_mode()
def _solutions(
    whole: "FewShotExperts", held: Tensor, choices: Sequence[Spec]
) -> list[list[Solution]]:
    """Under each choice, what a model of the other examples makes of each chunk of those held."""
    rest, chunks = whole.subset(~held), whole.chunks(whole.examples[held])
    return [list(map(rest.with_settings(choice).engine.solve, chunks)) for choice in choices]


def _reweighed(model: M, factors: dict[str, float]) -> M:
    """The same model, with its precisions set to these multiples of the usual ones."""
    usual = model.usual_precisions()
    model.set_precisions(usual | {name: usual.get(name, 1) * f for name, f in factors.items()})
    return model


def _one_shot(whole: M, choice: Spec) -> M:
    """With one example a class, be less sure, and hold out whole classes to see what is strange."""

    def unsure(unset: M) -> M:
        model = unset.with_settings(choice)
        return _reweighed(model, dict.fromkeys(model.usual_precisions(), _ONE_SHOT))

    owners, scores = whole.owners, [whole.exemplars.new_zeros(0)]
    for fold in range(min(_FOLDS, len(owners)) if len(owners) > 1 else 0):
        held = (owners % _FOLDS == fold) & (owners < _HELD_OUT)
        rest = unsure(whole.subset(~held))
        chunks = whole.chunks(whole.examples[held])
        scores += [rest.strangeness(rest.engine.solve(chunk), chunk) for chunk in chunks]
        if len(owners) > _HELD_OUT // _FOLDS:
            break  # one fold has given enough scores
    model = unsure(whole)
    model.calibration = Calibration(threshold=model.threshold_below(torch.cat(scores)))
    return model
