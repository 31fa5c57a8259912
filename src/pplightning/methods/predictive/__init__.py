"""The classifier of damaged images: restore the input, then read its class."""

from pplightning.methods.predictive import classifier, format_1

__all__ = ["classifier", "format_1"]
