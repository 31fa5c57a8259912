"""EGEM (Hobbhahn, Butz, Fabi and Otte): an ensemble of generative LSTMs, one a class."""

from pplightning.methods.egem import ensemble

__all__ = ["ensemble"]
