"""Damage that is not in the suite: python benchmarks/other_damage.py RUN VGG_RUN [RUN VGG_RUN ...]

No setting was chosen on it, and it is made by other libraries than the suite's.
"""

import io
import sys
from collections.abc import Callable

import numpy as np
from measuring import publish, spread
from PIL import Image
from scipy import ndimage

import pplightning
from pplightning.data.catalog import open_data
from pplightning.models import storage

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


def scores(run: str, rival: str) -> list[list[float]]:
    """For each kind of damage: the feed-forward pass, inference, and the rival."""
    model, other = pplightning.load(run), pplightning.load(rival)
    test, found = open_data(storage.read(run)["pplightning"]["run"]["data"], 0).test, []
    for number, damage in enumerate(DAMAGE.values()):
        part = test[np.arange(EACH) + number * EACH]
        x = np.stack([damage(np.atleast_3d(image) / 255) for image in part.x])
        x = (255 * x.clip(0, 1)).round().astype(np.uint8)
        before = model.using(steps=0).predict(x)
        found.append(
            [np.mean(y == part.labels) for y in (before, model.predict(x), other.predict(x))]
        )
    return found


if __name__ == "__main__":
    runs, header = sys.argv[1::2], ["Damage"]
    table = np.hstack(list(map(scores, runs, sys.argv[2::2])))
    for run in runs:
        name = storage.read(run)["pplightning"]["run"]["name"]
        header += [f"{name}, feed-forward", name, "VGG16"]
    rows = zip([*DAMAGE, "**Mean**"], [*table, table.mean(0)], strict=True)
    publish("other damage", header, ([name, *(spread([v]) for v in row)] for name, row in rows))
