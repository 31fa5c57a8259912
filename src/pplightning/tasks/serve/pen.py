"""Turning a path that was drawn on the page into the sequence that a model takes."""

import numpy as np

from pplightning.errors import InputError
from pplightning.inputs.base import Inputs
from pplightning.inputs.sequences import SequenceInputs, TrajectoryInputs, resampled

CHANNELS = ["x velocity", "y velocity"]  # of a model that is taught with the pen alone
_STEPS = 110
# A hand slows down in bends and near a stroke's ends. Its speed goes with the bend's radius to the
# power _BENDS, and with the distance from the ends to the power _ENDS. A radius over _WIDEST_RADIUS
# times the stroke's size counts as straight.
_BENDS, _ENDS, _WIDEST_RADIUS = 0.65, 0.45, 0.3


def can_write(inputs: Inputs) -> bool:
    """Whether a drawn stroke can be this model's input: handwriting, or up to two channels."""
    series = isinstance(inputs, SequenceInputs) and inputs.shape[0] <= 2
    return series or inputs.style == "handwriting"


def sequence(points: np.ndarray, inputs: Inputs | None) -> np.ndarray:
    """(point, 2), with y downwards as on a screen → (channels, time) at the model's usual size.

    The stroke's place, size and speed are ignored, since a mouse does not move as a pen does.
    """
    if inputs is not None and not can_write(inputs):
        raise InputError("This model's input cannot be drawn as a stroke.")
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise InputError("A stroke is a list of points [x, y].")
    if len(points) < 2 or not 0 < (size := np.ptp(points, axis=0).max()) < np.inf:
        raise InputError("The stroke has no length.")
    path = (points - points[0]).T * [[1], [-1]] / size
    if inputs is not None and inputs.style == "series":
        assert isinstance(inputs, SequenceInputs)
        values = _series(path, *inputs.shape)
        return values / _size(values) * inputs.scale + inputs.centre
    path = _written(path)
    velocity = np.diff(path)
    if isinstance(inputs, TrajectoryInputs):  # which scales positions, and has no use for the force
        scale = _size(np.hypot(inputs.centre, inputs.scale)) / _size(path)
        return np.vstack([velocity * scale, np.zeros(_STEPS)])
    velocity /= _size(velocity)
    if not isinstance(inputs, SequenceInputs) or inputs.names == CHANNELS:
        return velocity
    unmeasured = np.full((inputs.shape[0] - 2, _STEPS), np.nan)  # such as the pen's force
    return resampled(np.vstack([velocity * _size(inputs.scale[:2]), unmeasured]), inputs.shape[1])


def _size(values: np.ndarray) -> float:
    """The root mean square, or 1 if that is 0."""
    return float(np.sqrt(np.square(values).mean())) or 1.0


def _paced(path: np.ndarray, durations: np.ndarray, steps: int) -> np.ndarray:
    """The path at even times, given how long each of its pieces takes."""
    times = np.r_[0, durations.cumsum()]
    return np.stack([np.interp(np.linspace(0, times[-1], steps), times, axis) for axis in path])


def _series(path: np.ndarray, channels: int, steps: int) -> np.ndarray:
    """Two channels are the pen's x and y. One is a graph, which is drawn from left to right."""
    if channels == 2:
        values = _paced(path, np.hypot(*np.diff(path)), steps)
    else:
        values = _paced(path[1:], np.abs(np.diff(path[0])) + 1e-9, steps)
    return values - values.mean(1, keepdims=True)


def _written(path: np.ndarray) -> np.ndarray:
    """The path at even times, as a hand would write it: slowly in tight bends and at the ends."""
    from scipy.ndimage import gaussian_filter1d

    def smoothed(values: np.ndarray, width: int) -> np.ndarray:
        return gaussian_filter1d(values, width, mode="nearest")

    path = smoothed(_paced(path, np.hypot(*np.diff(path)), 4 * _STEPS), 4)
    x, y = np.diff(path)
    lengths = np.hypot(x, y)
    turns = np.abs(smoothed(np.gradient(np.unwrap(np.arctan2(y, x))), 8))
    along = np.linspace(0, 1, len(lengths) + 2)[1:-1]
    durations = lengths ** (1 - _BENDS) * (turns + lengths / _WIDEST_RADIUS) ** _BENDS
    path = _paced(path, durations / (along * (1 - along)) ** _ENDS, _STEPS + 1)
    return smoothed(path - path[:, :1], 2)
