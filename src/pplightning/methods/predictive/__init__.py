"""The classifier of damaged images: restore the input, then read its sparse code."""

from pplightning.methods.predictive import classifier

__all__ = ["classifier"]
