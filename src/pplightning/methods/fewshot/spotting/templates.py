"""What it costs to explain a window of a signal by a stored one."""

from dataclasses import dataclass

import numpy as np

from pplightning.methods.fewshot.spotting.kernels import BINS, warped_errors
from pplightning.methods.fewshot.spotting.settings import SETTINGS

_REACH = 0.5  # windows are up to this much shorter or longer than a template, on a log scale
_LENGTH_STEP = 0.2
_SHORTEST = 4


class Metric:
    """Splits a window into its shape, size and level, and weighs each as the examples suggest.

    A channel counts for less where examples of one class differ in it. `windows` are the examples,
    binned, and `owners` their classes.
    """

    def __init__(self, windows: np.ndarray, owners: np.ndarray) -> None:
        features = windows.shape[2]
        # Half of the deviations' mean stays in the shape, so that a steady shake has one.
        self.levelled = np.repeat(np.float32([1, 0.5]), features // 2)
        self.mixing = np.diag(np.repeat(np.float32([1, SETTINGS.deviations]), features // 2))
        shapes, sizes, levels = self.parts(windows)
        one, other = np.nonzero(np.triu(owners[:, None] == owners, 1))
        wander = np.full(features, np.exp(2 * sizes).mean() / features / 4)
        if len(one):
            left = np.concatenate(list(map(_unexplained, shapes[one], shapes[other])))
            noise = left.T @ left / (np.square(left).sum() / features + 1e-9)
            variances, axes = np.linalg.eigh(
                SETTINGS.covariance * noise + (1 - SETTINGS.covariance) * np.eye(features)
            )
            self.mixing = (self.mixing @ (axes / np.sqrt(variances)) @ axes.T).astype(np.float32)
            wander = 0.08 * wander + np.square(levels[one] - levels[other]).mean(0)
        self.level_scale = np.sqrt(features * (wander + 0.3 * wander.mean())).astype(np.float32)

    def parts(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Shapes (window, bin, feature) of norm 1, their log sizes, and the features' levels."""
        levels = windows.sum(1) / BINS
        shapes = (windows - (levels * self.levelled)[:, None]) @ self.mixing
        norms = np.sqrt(np.square(shapes).sum((1, 2))) + 1e-6
        return shapes / norms[:, None, None], np.log(norms / BINS**0.5), levels


def _unexplained(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each bin of one shape, less the most similar bin of the other near the same time."""
    near = (np.arange(BINS)[:, None] + np.arange(-2, 3)).clip(0, BINS - 1)
    differences = one[:, None] - other[near]
    return differences[np.arange(BINS), np.square(differences).sum(2).argmin(1)]


@dataclass
class Templates:
    """Stored windows. `spans` has the least and the most log length that is usual for each."""

    metric: Metric
    windows: np.ndarray
    spans: np.ndarray

    def __post_init__(self) -> None:
        shapes, self.sizes, levels = self.metric.parts(self.windows)
        self.shapes = np.ascontiguousarray(shapes.transpose(1, 2, 0))
        self.levels = levels / self.metric.level_scale
        self.smallest = self.sizes.min() - np.log(SETTINGS.smallest)

    def lengths(self) -> np.ndarray:
        """The lengths of window that are worth trying, in steps."""
        least, most = self.spans.T
        grid = np.arange(least.min() - _REACH, most.max() + _REACH, _LENGTH_STEP)[:, None] + 0.05
        near = ((grid > least - _REACH) & (grid < most + _REACH)).any(1)
        return np.unique(np.exp(grid[near, 0]).round().clip(_SHORTEST).astype(np.int64))

    def costs(self, windows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(window, template): the shape's error, plus the priors on size, level and length.

        The error is 0 for the same shape, and 1 for one that a constant explains as well. A window
        with far less movement than any template is rest, and costs infinitely much.
        """
        shapes, sizes, levels = self.metric.parts(windows)
        costs = np.full((len(windows), len(self.sizes)), np.inf)
        if (moving := sizes > self.smallest).any():
            logs = np.log(lengths[moving])[:, None]
            stretch = np.maximum(self.spans[:, 0] - logs, logs - self.spans[:, 1]).clip(0)
            offset = (levels[moving] / self.metric.level_scale)[:, None] - self.levels
            costs[moving] = (
                warped_errors(shapes[moving], self.shapes)
                + SETTINGS.size * np.square(sizes[moving, None] - self.sizes)
                + SETTINGS.level * np.log1p(np.square(offset).sum(2))
                + SETTINGS.length * np.square(stretch)
            )
        return costs
