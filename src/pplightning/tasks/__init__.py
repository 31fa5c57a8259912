"""The things that infer.py does. Importing this package registers them."""

from pplightning.tasks import (
    classify,
    explain,
    latents,
    morph,
    restore,
    robustness,
    sample,
    serve,
    spot,
)

__all__ = [
    "classify",
    "explain",
    "latents",
    "morph",
    "restore",
    "robustness",
    "sample",
    "serve",
    "spot",
]
