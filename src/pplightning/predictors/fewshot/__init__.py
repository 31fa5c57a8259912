"""The few-shot classifier: each class explains an input by deforming its own examples."""

from pplightning.predictors.fewshot import images, sequences

__all__ = ["images", "sequences"]
