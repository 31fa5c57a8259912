"""The things that infer.py does. Importing this package registers them."""

from pplightning.tasks import classify, explain, morph, restore, robustness

__all__ = ["classify", "explain", "morph", "restore", "robustness"]
