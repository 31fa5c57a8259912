"""Trained models as users hold them. Importing this package registers them and their parts."""

from pplightning import inference, networks
from pplightning.predictors import (
    discriminative,
    egem,
    fewshot,
    images,
    nearest,
    perception,
    sequences,
    vae,
)

__all__ = [
    "discriminative",
    "egem",
    "fewshot",
    "images",
    "inference",
    "nearest",
    "networks",
    "perception",
    "sequences",
    "vae",
]
