"""LightningModules that train the predictors. Importing this package registers them."""

from pplightning.models import latent, supervised, vae

__all__ = ["latent", "supervised", "vae"]
