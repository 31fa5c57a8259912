"""Predictive coding networks: each layer predicts the next, and learns from its own error."""

from pplightning.methods.pcn import classifier

__all__ = ["classifier"]
