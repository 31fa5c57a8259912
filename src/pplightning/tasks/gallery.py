"""Figures of a trained model, for its run's report."""

from pplightning.data.split import Split
from pplightning.models.classifier import Stored
from pplightning.report.content import Picture


def portraits(model: Stored, split: Split) -> list[Picture]:
    classes = getattr(model, "classes", None)
    return model.portraits(split.x, None if classes is None else split.targets(classes))
