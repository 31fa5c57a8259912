"""Every data set by name. Importing this module registers them, and imports Lightning."""

from pplightning.data import characters, photos, torchvision_sets, user, vision
from pplightning.data.module import Data
from pplightning.registry import Spec, build

__all__ = ["characters", "open_data", "photos", "torchvision_sets", "user", "vision"]


def open_data(spec: Spec, seed: int) -> Data:
    return build(spec, Data, seed=seed)
