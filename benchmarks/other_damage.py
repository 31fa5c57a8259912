"""Eight kinds of damage that are in neither the suite nor the dreams, made by other libraries."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

EACH = 300  # images a kind
RANDOM = np.random.default_rng(0)


def jpeg(x: np.ndarray) -> np.ndarray:
    Image.fromarray((255 * x.squeeze()).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=12
    )
    return np.atleast_3d(Image.open(file)) / 255


def scribble(x: np.ndarray) -> np.ndarray:
    path = (RANDOM.normal(size=(120, 2)).cumsum(0) + len(x) / 2).clip(0, len(x) - 1).astype(int)
    x = x.copy()
    x[path[:, 0], path[:, 1]] = RANDOM.random(x.shape[2])
    return x


def sheared(x: np.ndarray) -> np.ndarray:
    shear = [[1, 0, 0], [0.4, 1, 0], [0, 0, 1]]
    return ndimage.affine_transform(x, shear, (0, -0.2 * len(x), 0), order=1)


def fog(x: np.ndarray) -> np.ndarray:
    cloud = ndimage.gaussian_filter(RANDOM.normal(size=x.shape[:2]), 3)[..., None]
    return 0.5 * x + 0.5 * (cloud - cloud.min()) / np.ptp(cloud)


DAMAGE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG at quality 12": jpeg,
    "Pixels of twice the size": lambda x: x[::2, ::2].repeat(2, 0).repeat(2, 1),
    "Motion blur of 5 pixels": lambda x: ndimage.uniform_filter1d(x, 5, RANDOM.integers(2)),
    "Shot noise, 15 photons": lambda x: RANDOM.poisson(15 * x) / 15,
    "Every fourth column inverted": lambda x: np.where(np.arange(len(x))[:, None] % 4, x, 1 - x),
    "A scribble": scribble,
    "Fog": fog,
    "Shear of 0.4": sheared,
}


def write(path: Path, clean: np.ndarray, labels: np.ndarray) -> None:
    """An .npz for task=robustness, of the first of these uint8 images under each kind."""
    images = [np.atleast_3d(image) / 255 for image in clean[:EACH]]
    kinds = {name: np.stack([*map(damage, images)]) for name, damage in DAMAGE.items()}
    kinds = {name: (255 * x.clip(0, 1)).round().astype(np.uint8) for name, x in kinds.items()}
    np.savez(path, y=labels[:EACH], **kinds)
