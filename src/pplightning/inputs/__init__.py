"""Checking and preprocessing raw input. Importing this package registers each kind."""

from pplightning.inputs import images, sequences, tensors

__all__ = ["images", "sequences", "tensors"]
