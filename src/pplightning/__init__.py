"""Classification by inference: a generative model explains the input, and that names its class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pplightning.errors import InputError
from pplightning.registry import register

if TYPE_CHECKING:
    from pplightning.data.characters import CharacterTrajectories
    from pplightning.data.vision import CIFAR10, MNIST
    from pplightning.inference import Belief
    from pplightning.methods.baselines.training import VGG16
    from pplightning.methods.egem.training import LSTMExperts
    from pplightning.methods.fewshot.estimator import ExpertClassifier
    from pplightning.methods.loading import load
    from pplightning.methods.pcn.training import PredictiveCoding
    from pplightning.methods.predictive.restoration import Restoration
    from pplightning.methods.predictive.training import Perception, Predictive
    from pplightning.methods.thesis.training import VAE, LatentClassifier
    from pplightning.models.events import Event

__all__ = [
    "CIFAR10",
    "MNIST",
    "VAE",
    "VGG16",
    "Belief",
    "CharacterTrajectories",
    "Event",
    "ExpertClassifier",
    "InputError",
    "LSTMExperts",
    "LatentClassifier",
    "Perception",
    "Predictive",
    "PredictiveCoding",
    "Restoration",
    "load",
    "register",
]

# These need torch or Lightning, which take seconds to import.
_LAZY = {
    "CIFAR10": "pplightning.data.vision",
    "CharacterTrajectories": "pplightning.data.characters",
    "LSTMExperts": "pplightning.methods.egem.training",
    "LatentClassifier": "pplightning.methods.thesis.training",
    "MNIST": "pplightning.data.vision",
    "Perception": "pplightning.methods.predictive.training",
    "Predictive": "pplightning.methods.predictive.training",
    "PredictiveCoding": "pplightning.methods.pcn.training",
    "Restoration": "pplightning.methods.predictive.restoration",
    "VAE": "pplightning.methods.thesis.training",
    "VGG16": "pplightning.methods.baselines.training",
    "Belief": "pplightning.inference",
    "ExpertClassifier": "pplightning.methods.fewshot.estimator",
    "Event": "pplightning.models.events",
    "load": "pplightning.methods.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
