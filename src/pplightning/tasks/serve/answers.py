"""A model's answers and its reasons, as plain data."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pplightning.inference import Belief, Observation
from pplightning.models.abilities import Draws
from pplightning.models.classifier import Classifier, Readout
from pplightning.models.generative import GenerativeClassifier
from pplightning.registry import Spec
from pplightning.report.content import margins
from pplightning.tasks.serve.pictures import error_picture, picture
from pplightning.tasks.serve.sketches import sketches

_CLASSES, _FRAMES = 10, 11  # at most, in an explanation


def answers(model: Classifier, x: Any) -> list[Spec]:
    return _answers(model, model.classify(x))


def _answers(model: Classifier, readout: Readout) -> list[Spec]:
    rows, classes = _rounded(readout.probabilities), model.classes.tolist()
    flags = [None] * len(rows) if readout.unknown is None else readout.unknown.tolist()
    return [
        {"label": classes[best], "confidence": row[best], "unknown": flag, "probabilities": row}
        for row, best, flag in zip(
            rows, readout.probabilities.argmax(1).tolist(), flags, strict=True
        )
    ]


def _best(model: Classifier, probabilities: Tensor) -> Spec:
    label = model.classes.tolist()[probabilities.argmax()]
    return {"label": label, "confidence": _rounded(probabilities.max())}


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=6).tolist()


def explanation(model: Classifier, sample: np.ndarray) -> Spec:
    """The answer for one sample, and how the model came to it. docs/serving.md lists the keys."""
    (observed,), inputs, classes = model.observe([sample]), model.inputs, model.classes.tolist()
    if isinstance(model, GenerativeClassifier):
        readout, belief = model.read_with_trace(observed)
        with model.evaluating():
            reasons = _reasons(model, belief, observed)
    else:
        readout = model.classify([sample])
        row = readout.probabilities[0]
        ranked = [{"label": classes[c], "probability": _rounded(row[c])} for c in _likeliest(row)]
        reasons = {"iterations": [{"iteration": 0, "classes": ranked} | _best(model, row)]}
    values = observed.values[0]
    if observed.mask is not None and inputs.style == "series":
        values = values.where(observed.mask[0], torch.nan)
    return _answers(model, readout)[0] | {"input": picture(inputs, values)} | reasons


def _likeliest(probabilities: Tensor) -> list[int]:
    return probabilities.argsort(descending=True, stable=True)[:_CLASSES].tolist()


def _reasons(model: GenerativeClassifier, belief: Belief, observed: Observation) -> Spec:
    inputs, classes = model.inputs, model.classes.tolist()
    trace, seen = belief.trace, belief.precision[0, 0] != 0
    assert trace is not None and trace.probabilities is not None
    probabilities, ranked = trace.probabilities[0], _likeliest(trace.probabilities[0, -1])
    slots, sketched = {}, {}
    if model.hypotheses_are_classes:
        slots = {number: slot for slot, number in enumerate(belief.hypotheses[0].tolist())}
    elif isinstance(model, Draws) and inputs.style == "image":
        drawn = sketches(model, belief.best(belief.prediction)[0])
        sketched = {c: {"sketch": picture(inputs, drawn[c])} for c in ranked if c in drawn}

    def frame(step: int) -> Spec:
        predictions, (energy, best) = trace.prediction[0, step], trace.free_energy[0, step].min(0)
        own = {
            c: {"prediction": picture(inputs, predictions[slots[c]])} for c in ranked if c in slots
        }
        shares = _rounded(probabilities[step].nan_to_num())
        return _best(model, probabilities[step]) | {
            "iteration": step,
            "free_energy": _rounded(energy.nan_to_num()),
            "prediction": picture(inputs, predictions[best]),
            "error": error_picture(inputs, (belief.observed[0] - predictions[best]) * seen),
            "classes": [
                {"label": classes[c], "probability": shares[c]} | own.get(c, sketched.get(c, {}))
                for c in ranked
            ],
        }

    steps = np.unique(np.linspace(0, int(belief.iterations[0]), _FRAMES).round().astype(int))
    reasons: Spec = {"iterations": [frame(step) for step in steps.tolist()]}
    if len(ranked) > 1 and slots.keys() >= set(ranked[:2]):
        reasons["margins"] = margins(belief, slots[ranked[0]], slots[ranked[1]])
    if inputs.style == "image" and model.hypotheses_are_classes:
        first = reasons["iterations"][0]
        reasons["first_pass"] = {key: first[key] for key in ("label", "confidence", "prediction")}
    elif inputs.style == "image":  # inference may start elsewhere than at the encoder's guess
        guess = model.using(steps=0).believe(observed)
        assert guess.probabilities is not None
        shown = {"prediction": picture(inputs, guess.best(guess.prediction)[0])}
        reasons["first_pass"] = _best(model, guess.probabilities[0]) | shown
    return reasons
