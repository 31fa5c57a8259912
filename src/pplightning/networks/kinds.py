"""The roles that a registered network can fill."""

from collections.abc import Sequence

from torch import nn

from pplightning.errors import InputError

MAX_WEIGHTS = 2**28  # in one layer: 4 GB with their gradient and Adam's state


class Features(nn.Module):
    """(batch, *shape) → (batch, width). Built with `shape`."""

    width: int


class Decoder(nn.Module):
    """(batch, latent_dim) → (batch, *shape). Built with `latent_dim` and `shape`."""


def image_shape(shape: Sequence[int]) -> Sequence[int]:
    if len(shape) != 3:
        raise InputError(
            f"This model needs images, (channels, height, width), and was given {tuple(shape)}. "
            "For sequences, see experiment=experts or experiment=egem."
        )
    return shape


def linear(inputs: int, outputs: int, setting: str) -> nn.Linear:
    """A layer, or an error that names the `setting` which makes it too large to train."""
    if min(inputs, outputs) < 1 or inputs * outputs > MAX_WEIGHTS:
        raise InputError(
            f"Change {setting}: it asks for a layer of {inputs:,} × {outputs:,} weights, and a "
            f"layer has from 1 to {MAX_WEIGHTS:,}."
        )
    return nn.Linear(inputs, outputs)
