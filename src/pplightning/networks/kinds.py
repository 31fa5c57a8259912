"""The roles that a registered network can fill."""

from torch import nn


class Features(nn.Module):
    """(batch, *shape) → (batch, width). Built with `shape`."""

    width: int


class Decoder(nn.Module):
    """(batch, latent_dim) → (batch, *shape). Built with `latent_dim` and `shape`."""
