"""LightningModules that train the predictors. Importing this package registers them."""

from pplightning.models import direct, experts, latent, predictive, supervised, vae

__all__ = ["direct", "experts", "latent", "predictive", "supervised", "vae"]
