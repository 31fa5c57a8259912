"""The classifiers that the papers compare with. None of them is generative."""

from pplightning.methods.baselines import discriminative, nearest

__all__ = ["discriminative", "nearest"]
