"""The inputs that speed.py times, made of the test splits."""

from itertools import cycle, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from pplightning.data.characters import CharacterTrajectories
from pplightning.data.corruptions import NAMES, SEVERITIES, corrupt
from pplightning.data.vision import CIFAR10, MNIST

_SETS = {"mnist": MNIST, "cifar": CIFAR10, "characters": CharacterTrajectories}
_MADE_OF = {"photos": "cifar", "recording": "characters", "gaps": "characters"}
_POOL, _LONGEST = 10_000, 205  # samples, and steps of a character


def _pool(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The classes take turns. Characters are repeated, each time with a little noise."""
    if not (path := folder / "inputs" / f"{name}.npz").exists():
        test = _SETS[name]().test
        turn = pd.Series(test.labels).groupby(test.labels).cumcount().to_numpy()
        chosen = np.resize(turn.argsort(kind="stable"), _POOL)
        if name == "characters":
            x = np.stack([np.pad(one, ((0, 0), (0, _LONGEST - one.shape[1]))) for one in test.x])
            x = x[chosen] * np.random.default_rng(0).normal(1, 0.02, (_POOL, *x.shape[1:]))
        else:
            x = test.x[chosen]
        path.parent.mkdir(exist_ok=True)
        np.savez(path, x=x if x.dtype == np.uint8 else x.astype("f4"), y=test.labels[chosen])
    with np.load(path) as stored:
        return stored["x"], stored["y"]


def _damaged(images: np.ndarray) -> np.ndarray:
    """An even mix of the suite's kinds and severities."""
    x = torch.from_numpy(images.reshape(*images.shape[:3], -1)).permute(0, 3, 1, 2) / 255
    cells = zip(x.split(3), cycle(product(SEVERITIES, NAMES)))
    x = torch.cat([corrupt(some, name, severity) for some, (severity, name) in cells])
    return (255 * x).round().byte().permute(0, 2, 3, 1).reshape(images.shape).numpy()


def samples(folder: Path, kind: str, count: int, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and labels. A recording is `count` characters in a row, with rest between them."""
    pool = _pool(folder, _MADE_OF.get(kind, kind.removeprefix("damaged_")))
    x, y = (values[first : first + count].copy() for values in pool)
    if kind.startswith("damaged"):
        x = _damaged(x)
    elif kind == "photos":
        x = np.stack([Image.fromarray(one).resize((224, 224)) for one in x])
    elif kind == "gaps":
        x[..., 40:60] = np.nan
    elif kind == "recording":
        x = np.concatenate(x, 1)
    return x, y


def write(folder: Path, kind: str, count: int, first: int = 0) -> Path:
    suffix = "csv" if kind == "recording" else "npz"
    if not (path := folder / "inputs" / f"{kind}_{first}_{count}.{suffix}").exists():
        x, y = samples(folder, kind, count, first)
        if kind == "recording":
            np.savetxt(path, x.T, "%.4f", ",")
        else:
            np.savez(path, x=x, y=y)
    return path


def random_walks(labels: np.ndarray, length: int, as_images: bool) -> np.ndarray:
    """Each class is one random walk, and each of its samples that walk with noise."""
    random = np.random.default_rng(0)
    shape = (length, length) if as_images else (3, length)
    walks = random.normal(size=(labels.max() + 1, *shape)).cumsum(-1) / length**0.5
    x = (walks[labels] + 0.1 * random.normal(size=(len(labels), *shape))).astype("f4")
    return 1 / (1 + np.exp(-x)) if as_images else x
