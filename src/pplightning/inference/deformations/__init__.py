"""Deformations. Each is defined on the unit interval or square, at any resolution."""

from pplightning.inference.deformations import images, sequences, strokes

__all__ = ["images", "sequences", "strokes"]
