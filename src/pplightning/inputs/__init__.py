"""Checking and preprocessing raw input. Importing this package registers each kind."""

from pplightning.inputs import images, photos, sequences, symbols, tensors

__all__ = ["images", "photos", "sequences", "symbols", "tensors"]
