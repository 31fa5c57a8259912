"""What it costs to explain a window of a signal by a stored one."""

import numpy as np

from pplightning.methods.fewshot.spotting.kernels import warped_errors
from pplightning.methods.fewshot.spotting.metric import Parts
from pplightning.methods.fewshot.spotting.settings import SETTINGS

_LENGTH_STEP = 0.2  # between the lengths of window, on a log scale
_SHORTEST = 4


class Templates:
    """Stored windows. `spans` has the least and the most log length that is usual for each."""

    def __init__(self, parts: Parts, spans: np.ndarray) -> None:
        self.shapes = np.ascontiguousarray(parts.shapes.transpose(1, 2, 0))
        self.sizes, self.levels, self.spans = parts.sizes, parts.levels, spans
        self.smallest = self.sizes.min() - np.log(SETTINGS.smallest)

    def lengths(self) -> np.ndarray:
        """The lengths of window that are worth trying, in steps."""
        least, most = self.spans[:, 0] - SETTINGS.reach, self.spans[:, 1] + SETTINGS.reach
        grid = np.arange(least.min(), most.max(), _LENGTH_STEP)[:, None]
        near = ((grid >= least) & (grid <= most)).any(1)
        return np.unique(np.exp(grid[near, 0]).round().clip(_SHORTEST).astype(np.int64))

    def costs(self, windows: Parts, lengths: np.ndarray) -> np.ndarray:
        """(window, template): the shape's error, plus the priors on size, level and length.

        The error is 0 for the same shape, and 1 for one that a constant explains as well. A window
        with far less movement than any template is rest, and costs infinitely much.
        """
        costs = np.full((len(lengths), len(self.sizes)), np.inf)
        if (moving := windows.sizes > self.smallest).any():
            logs = np.log(lengths[moving, None])
            stretch = np.maximum(np.maximum(self.spans[:, 0] - logs, logs - self.spans[:, 1]), 0)
            offset = np.square(windows.levels[moving, None] - self.levels).sum(2)
            level = SETTINGS.level * np.log1p(offset)
            # A sensor may have another offset today, so only so much of that is held against it.
            level -= np.maximum(level.min(1, keepdims=True) - SETTINGS.shifted, 0)
            costs[moving] = (
                warped_errors(windows.shapes[moving], self.shapes)
                + SETTINGS.size * np.square(windows.sizes[moving, None] - self.sizes)
                + level
                + SETTINGS.length * np.square(stretch)
            )
        return costs
