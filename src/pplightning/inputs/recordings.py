"""Checking a continuous signal."""

from typing import Any

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.base import plain

LARGEST = 1e18  # squares of larger values overflow float32


def check_recording(x: Any, channels: int, name: str = "The steps") -> np.ndarray:
    """Floats (channels, time), with NaN where a value is missing. It may have no steps.

    An array of one dimension is read as a single step, or as the steps of the only channel.
    """
    try:
        values = np.asarray(plain(x), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}.") from None
    if values.ndim < 2 and (channels == 1 or values.size in (0, channels)):
        values = values.reshape(channels, -1)
    if values.ndim != 2 or len(values) != channels:
        turned = " Transpose it." if values.ndim == 2 and values.shape[1] == channels else ""
        raise InputError(
            f"{name} must be ({channels} channels, time), not of shape {values.shape}.{turned}"
        )
    if (values > LARGEST).any() or (values < -LARGEST).any():
        raise InputError(f"{name} must be finite and under {LARGEST:g}, with NaN where missing.")
    return values
