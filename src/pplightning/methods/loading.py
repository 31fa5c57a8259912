"""Opening what a run or `save` has stored."""

import os
from typing import TYPE_CHECKING, Any

import torch

from pplightning.models.classifier import Classifier
from pplightning.models.storage import as_classifier, read, restore
from pplightning.registry import construct

if TYPE_CHECKING:
    from pplightning.methods.fewshot.estimator import ExpertClassifier


def load(
    path: str | os.PathLike[str], device: str | torch.device = "cpu"
) -> "Classifier | ExpertClassifier":
    """The classifier in a run's folder or a checkpoint, or the estimator that saved a file."""
    checkpoint = read(path)
    with torch.inference_mode(False):
        model: Any = as_classifier(restore(checkpoint), path).to(device)
    if (parameters := checkpoint["pplightning"].get("run", {}).get("estimator")) is None:
        return model
    from pplightning.methods.fewshot.estimator import ExpertClassifier

    estimator = construct(ExpertClassifier, parameters)
    estimator.model_ = model
    return estimator
