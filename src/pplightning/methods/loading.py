"""Opening what a run or `save` has stored."""

import os
from typing import Any

import torch

from pplightning.models.storage import read, restore
from pplightning.registry import construct


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Any:
    """The classifier or VAE in a run or a checkpoint, or the estimator that saved a file."""
    checkpoint = read(path)
    with torch.inference_mode(False):
        model: Any = restore(checkpoint).to(device)
    if (parameters := checkpoint["pplightning"].get("run", {}).get("estimator")) is None:
        return model
    from pplightning.methods.fewshot.estimator import ExpertClassifier

    estimator = construct(ExpertClassifier, parameters)
    estimator.model_ = model
    return estimator
