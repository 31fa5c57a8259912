"""Trained models as users hold them. Importing this package registers them and their parts."""

from pplightning import inference, networks
from pplightning.predictors import discriminative, images, vae

__all__ = ["discriminative", "images", "inference", "networks", "vae"]
