"""The few-shot classifier: each class explains an input by deforming its own examples."""

from pplightning.methods.fewshot import images, kinds, photos, sequences

__all__ = ["images", "kinds", "photos", "sequences"]
