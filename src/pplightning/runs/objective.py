"""The one number by which a search compares runs."""

import json
import math
from collections.abc import Mapping

from pplightning.errors import InputError
from pplightning.registry import Spec
from pplightning.runs.job import Job

# Without `objective=`, the first of these that a run has. An accuracy counts as its error rate,
# so that lower is always better.
_DEFAULTS = ("val/accuracy", "train/held_out_accuracy", "val/loss")


def require_fair(config: Spec) -> None:
    """Refuse an objective from the test data, which would flatter the chosen settings' score."""
    name = config["objective"]
    if (
        name is not None
        and not name.startswith(("val/", "train/"))
        and config.get("split") != "val"
    ):
        raise InputError(
            f"objective={name} is not a validation metric, and test data must not choose "
            "settings. Name one such as val/accuracy or val/loss."
        )


def direction(name: str | None) -> str | None:
    """Which way a search should go, in Optuna's words, where the metric's name tells."""
    if name is None or name.endswith(("loss", "error")):
        return "minimize"
    return "maximize" if name.endswith(("accuracy", "success")) else None


def arrange_scoring(config: Spec) -> None:
    """Add the validation split to `score`, if the objective is one of the final scores."""
    name = config["objective"] or _DEFAULTS[0]
    scored = name.startswith("val/") and name.endswith(("accuracy", "error"))
    if scored and "score" in config and "val" not in config["score"]:
        config["score"] = ["val", *config["score"]]


def value(name: str | None, metrics: Mapping[str, float]) -> float | None:
    """The objective among a run's metrics, or None if the run lacks it."""
    if name is not None:
        return metrics.get(name)
    for default in _DEFAULTS:
        if default in metrics:
            return 1 - metrics[default] if default.endswith("accuracy") else metrics[default]
    return None


def of_job(job: Job) -> float | None:
    """A finished job's objective. It is an error to lack one that is named or searched by."""
    name = job.config["objective"]
    metrics = json.loads((job.folder / "metrics.json").read_text(encoding="utf-8"))
    if (found := value(name, metrics)) is not None or not (name or job.search):
        return found
    fair = [metric for metric in metrics if metric.startswith(("val/", "train/"))]
    choice = f"Set objective= to one of {', '.join(fair)}. " if fair else ""
    raise InputError(
        f"The run has no {name or 'validation metric'} to be its objective. {choice}"
        "Validation metrics need data.val_size above 0, and split=val in infer.py."
    )


def worst(job: Job) -> float:
    """What a failed job tells a search, which then goes on and avoids such settings."""
    return -math.inf if job.search == "maximize" else math.inf
