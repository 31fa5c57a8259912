"""Making a few-shot model of the kind that suits the input, from raw examples or an old file."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.base import Inputs, take
from pplightning.methods.fewshot.classifier import FewShotExperts
from pplightning.methods.fewshot.fitting import classes_of, learnt
from pplightning.methods.fewshot.grouping import kept
from pplightning.methods.fewshot.images.experts import ImageExperts
from pplightning.methods.fewshot.photos.experts import PhotoExperts
from pplightning.methods.fewshot.sequences.experts import SequenceExperts
from pplightning.models import storage
from pplightning.models.labels import check_labels
from pplightning.registry import Spec, build

# For each kind of input, the name under which its model is stored, and its class.
_BY_INPUTS: dict[str, tuple[str, type[FewShotExperts]]] = {
    "sequence_inputs": ("sequence_experts", SequenceExperts),
    "image_inputs": ("image_experts", ImageExperts),
    "symbol_inputs": ("image_experts", ImageExperts),
    "photo_inputs": ("photo_experts", PhotoExperts),
}


def fit_experts(
    inputs: Spec,
    x: Any,
    y: Any,
    settings: Spec,
    inference: Spec | None = None,
    names: Sequence[str] | None = None,
) -> FewShotExperts:
    """Fit to raw samples. `settings` and `inference` hold changes to the kind's defaults."""
    samples, _ = build(inputs, Inputs).check(x)
    labels = check_labels(y, len(samples))
    with torch.inference_mode(False), torch.no_grad():
        classes, targets = classes_of(labels)
        inputs = _blank(inputs, settings, {}).suited(samples, len(classes))
        base = _blank(inputs, settings, inference or {})
        chosen = kept(targets, base.MOST)
        raw = base.preprocessed(take(samples, chosen))
        known = [str(i if names is None else names[i]) for i in chosen]
        return _fitted(base, raw, [labels[i] for i in chosen], known)


def _blank(inputs: Spec, settings: Spec, inference: Spec) -> FewShotExperts:
    """A model of the kind that suits these inputs, with no examples yet."""
    if inputs["part"] not in _BY_INPUTS:
        raise InputError("Few-shot experts take whole images or sequences, not EGEM's views.")
    name, kind = _BY_INPUTS[inputs["part"]]
    spec = {"part": name, "inputs": inputs, "settings": settings}
    spec |= {"classes": [], "names": [], "features": {}, "inference": {}}
    spec["asked"] = {"settings": settings, "inference": inference}
    return storage.create(spec, kind).eval().requires_grad_(False)


def _fitted(
    base: FewShotExperts, raw: Observation, labels: Sequence[Any], names: Sequence[str]
) -> FewShotExperts:
    base.survey(raw)
    return learnt(base, base.as_examples(raw), labels, names)


@storage.opens_format_1("sequence_experts", "image_experts")
def _refitted(spec: Spec, tensors: dict[str, Tensor]) -> FewShotExperts:
    """Format 1 stored the preprocessed examples, from which today's model is fitted."""
    usual = {"warp": 1, "steps": 2 if spec["part"] == "sequence_experts" else 3}
    asked = {k: spec["settings"][k] for k in usual if spec["settings"][k] != usual[k]}
    labels = [spec["classes"][owner] for owner in tensors["owners"].tolist()]
    with torch.no_grad():
        inputs, exemplars = spec["inputs"], tensors["exemplars"]
        if spec["part"] == "image_experts":
            plain = _blank(inputs, asked, {})
            inputs = plain.suited(plain.inputs.drawable(exemplars), len(spec["classes"]))
            # Format 1 shrank its examples before they could be cut out, so inputs are shrunk too.
            inputs = inputs | ({"shrunk": True} if inputs["part"] == "symbol_inputs" else {})
        base, names = _blank(inputs, asked, {}), list(map(str, range(len(labels))))
        return _fitted(base, base.from_format_1(exemplars), labels, names)
