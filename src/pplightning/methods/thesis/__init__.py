"""De Haer's thesis: a VAE whose code is updated by prediction errors, and a head on that code."""

from pplightning.methods.thesis import vae

__all__ = ["vae"]
