"""How windows are described and compared, weighted as the examples suggest."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from pplightning.methods.fewshot.grouping import siblings
from pplightning.methods.fewshot.spotting.kernels import BAND, BINS, HOLD
from pplightning.methods.fewshot.spotting.settings import SETTINGS

_SIBLINGS = 3  # an example is paired with this many of the nearest others of its class


class Parts(NamedTuple):
    shapes: np.ndarray  # (window, bin, feature), of norm 1
    sizes: np.ndarray  # (window,): the logarithm of the movement's size
    levels: np.ndarray  # (window, feature), in units of how far they wander


class Metric:
    """Describes windows. A mix of features counts for less if examples of a class differ in it.

    `windows` are the examples, binned, and `owners` their classes.
    """

    def __init__(self, windows: np.ndarray, owners: np.ndarray) -> None:
        features = windows.shape[2]
        self.smoothing = gaussian_filter1d(np.eye(BINS, dtype=np.float32), SETTINGS.smoothing, 0)
        # The means lose their level. The deviations keep most of it, so a steady shake has a shape.
        self.levelled = np.array([1, 1 - SETTINGS.steady], np.float32).repeat(features // 2)
        self.mixing = np.diag(np.array([1, SETTINGS.deviations], np.float32).repeat(features // 2))
        self.wander = np.ones(features, np.float32)
        shapes, sizes, levels = self.parts(windows)
        pairs = siblings(torch.from_numpy(shapes), torch.from_numpy(owners), _SIBLINGS)
        self.pairs = one, other = pairs.numpy().T

        wander = np.full(features, np.exp(2 * sizes).mean() / features / 4)
        if len(one):
            left = (shapes[one] - aligned(shapes[other], shapes[one])).reshape(-1, features)
            noise = left.T @ left / (np.square(left).sum() / features + 1e-9)
            variances, axes = np.linalg.eigh(noise + SETTINGS.ridge * np.eye(features))
            weights = (variances / variances.mean()) ** -SETTINGS.whitening
            self.mixing = (self.mixing @ (axes * weights) @ axes.T).astype(np.float32)
            wander = 0.08 * wander + np.square(levels[one] - levels[other]).mean(0)
        self.wander = np.sqrt(features * (wander + 0.3 * wander.mean())).astype(np.float32)

    def parts(self, windows: np.ndarray) -> Parts:
        """Binned windows (window, bin, feature), taken apart into shape, size and level."""
        levels = windows.sum(1) / BINS
        moves = windows - (levels * self.levelled)[:, None]
        powers = np.square(moves).sum(1, keepdims=True)
        total = powers.sum(2, keepdims=True) + 1e-12
        # Which channels move most depends on how a sensor is held, so they are partly evened out.
        evened = moves * (np.sqrt(powers * powers.shape[2] / total) + 0.3) ** -SETTINGS.evening
        shapes = _normalised(self.smoothing @ evened @ self.mixing)
        return Parts(shapes, np.log(total[:, 0, 0] / BINS) / 2, levels / self.wander)

    def pooled(self, examples: Parts) -> Parts:
        """Each example, moved towards the mean of its nearest siblings."""
        one, other = self.pairs
        theirs = Parts(*(part[other] for part in examples))
        theirs = theirs._replace(shapes=aligned(theirs.shapes, examples.shapes[one]))
        weights = SETTINGS.pooling / np.bincount(one)[one].astype(np.float32)
        shapes, sizes, levels = moved = [part.copy() for part in examples]
        for part, near in zip(moved, theirs, strict=True):
            np.add.at(part, one, (weights * (near - part[one]).T).T)
        return Parts(_normalised(shapes), sizes, levels)


def _normalised(shapes: np.ndarray) -> np.ndarray:
    return shapes / (np.sqrt(np.square(shapes).sum((1, 2), keepdims=True)) + 1e-6)


def aligned(shapes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each shape, under the warp that `warped_errors` finds best for its target."""
    errors = np.square(targets).sum(2)[:, :, None] + np.square(shapes).sum(2)[:, None]
    errors -= 2 * targets @ shapes.transpose(0, 2, 1)
    least = np.full((BINS + 1, BINS + 1, len(shapes)), np.inf)
    least[0, 0], moves = 0, np.zeros((BINS, BINS, len(shapes)), int)
    for i in range(BINS):
        for j in range(max(0, i - BAND), min(BINS, i + BAND + 1)):
            half = errors[:, i, j] / 2
            ways = np.stack([least[i, j] + half, least[i, j + 1] + HOLD, least[i + 1, j] + HOLD])
            least[i + 1, j + 1], moves[i, j] = half + ways.min(0), ways.argmin(0)
    paths = np.zeros_like(errors)
    for pair, path in enumerate(paths):
        i = j = BINS - 1
        while i >= 0:
            path[i, j], move = 1, int(moves[i, j, pair])
            i, j = i - (move != 2), j - (move != 1)
    return paths / paths.sum(2, keepdims=True) @ shapes
