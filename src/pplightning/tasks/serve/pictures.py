"""Arrays as the page draws them: an image as a PNG in a data URL, a sequence as lists."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from pplightning.inputs.base import Inputs

_TOO_LITTLE, _TOO_MUCH = (255, 138, 61), (77, 163, 255)  # of light in a prediction


def png(image: np.ndarray) -> str:
    """(height, width[, channels]), as uint8 or from 0 to 1."""
    if image.dtype != np.uint8:
        image = (np.nan_to_num(image.astype(np.float32)).clip(0, 1) * 255).round().astype(np.uint8)
    content = io.BytesIO()
    grey = image.shape[2:] == (1,)
    Image.fromarray(image[..., 0] if grey else image).save(content, "png", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def numbers(values: np.ndarray) -> list[Any]:
    """JSON has no NaN, so a missing value is null."""
    return np.ma.masked_invalid(values).tolist()


def picture(inputs: Inputs, values: Tensor) -> str | list[Any]:
    """One sample, or a prediction of it, from the model's layout."""
    drawn = inputs.drawable(values)
    if inputs.style == "image":
        return png(drawn)
    return numbers(drawn.reshape(-1, drawn.shape[-1]).astype(float).round(3))


def error_picture(inputs: Inputs, error: Tensor) -> str | list[Any]:
    """An image is orange where the input is lighter than predicted, and blue where it is darker."""
    if inputs.style != "image":
        return numbers(error.reshape(-1, error.shape[-1]).double().numpy().round(3))
    drawn = inputs.drawable(error)
    strength = np.abs(drawn).mean(2, keepdims=True)
    colours = np.where(drawn.mean(2, keepdims=True) > 0, _TOO_LITTLE, _TOO_MUCH)
    return png(colours / 255 * (1.5 * strength).clip(max=1))
