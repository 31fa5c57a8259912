"""Classification by inference: a generative model explains the input, and that names its class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pplightning.errors import InputError
from pplightning.registry import register

if TYPE_CHECKING:
    from pplightning.inference import Belief
    from pplightning.methods.fewshot.estimator import ExpertClassifier
    from pplightning.methods.loading import load

__all__ = ["Belief", "ExpertClassifier", "InputError", "load", "register"]

# These need torch, which takes a second to import.
_LAZY = {
    "Belief": "pplightning.inference",
    "ExpertClassifier": "pplightning.methods.fewshot.estimator",
    "load": "pplightning.methods.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
