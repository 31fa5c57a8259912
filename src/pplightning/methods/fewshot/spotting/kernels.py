"""The two loops that run for every window of a stream, compiled."""

import numpy as np
from numba import njit

BINS = 24  # a window of any length is cut into this many
BAND = 5  # a warp moves a bin by this many at most
HOLD = np.float32(0.12 / BINS)  # the cost of each bin by which a warp runs ahead or behind


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def binned(signal: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each bin's mean and standard deviation: (time, channel) → (window, bin, 2 · channel).

    Neighbouring bins overlap. The signal's first and last steps go on beyond its ends. A bin with
    nothing but NaN lies on the line between the nearest that have values.
    """
    steps, channels = signal.shape
    out = np.zeros((len(starts), BINS, 2 * channels), np.float32)
    for window in range(len(starts)):
        start, length, bins = starts[window], ends[window] - starts[window], out[window]
        for channel in range(channels):
            known = -1
            for place in range(BINS):
                first = max(0, min(length - 2, int((place - 0.25) * length / BINS + 0.5)))
                last = min(length, max(first + 2, int((place + 1.25) * length / BINS + 0.5)))
                count, total, squares = 0, 0.0, 0.0
                for step in range(start + first, start + last):
                    value = signal[min(max(step, 0), steps - 1), channel]
                    if value == value:
                        count, total, squares = count + 1, total + value, squares + value * value
                if count:
                    mean = total / count
                    bins[place, channel] = mean
                    bins[place, channels + channel] = max(0.0, squares / count - mean**2) ** 0.5
                    for gap in range(known + 1, place):
                        share = (place - gap) / (place - known) if known >= 0 else 0.0
                        for row in (channel, channels + channel):
                            here = bins[place, row]
                            bins[gap, row] = here + share * (bins[known, row] - here)
                    known = place
            for gap in range(known + 1, BINS):
                for row in (channel, channels + channel):
                    bins[gap, row] = bins[known, row]
    return out


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def warped_errors(windows: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """The squared error under the best time warp, by dynamic programming.

    (window, bin, feature), (bin, feature, template) → (window, template).
    """
    _, features, count = templates.shape
    out = np.empty((len(windows), count), np.float32)
    least = np.full((BINS + 1, BINS + 1, count), np.float32(1e9))
    error = np.empty(count, np.float32)
    for k in range(count):
        least[0, 0, k] = 0
    for window in range(len(windows)):
        for i in range(BINS):
            for j in range(max(0, i - BAND), min(BINS, i + BAND + 1)):
                for k in range(count):
                    error[k] = 0
                for feature in range(features):
                    value = windows[window, i, feature]
                    for k in range(count):
                        difference = value - templates[j, feature, k]
                        error[k] += difference * difference
                for k in range(count):
                    held = min(least[i, j + 1, k], least[i + 1, j, k]) + HOLD
                    half = np.float32(0.5) * error[k]
                    least[i + 1, j + 1, k] = half + min(least[i, j, k] + half, held)
        for k in range(count):
            out[window, k] = least[BINS, BINS, k]
    return out
