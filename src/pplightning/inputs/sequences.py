"""Bringing sequences of any length to a model's input."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pplightning.errors import InputError
from pplightning.inference import Observation
from pplightning.inputs.base import Inputs, Samples, Style, plain
from pplightning.inputs.recordings import LARGEST
from pplightning.registry import Spec, register

MAX_CHANNELS = 256
MAX_STEPS = 10_000_000
_WEIGHTS = 1 << 17  # the most entries of a matrix that is used to resample
_VALUES = 4096  # a sample is shrunk to this many values, but to between 128 and 2,048 steps

Padding = Literal["zeros", "nan"] | None


def check_sequences(
    x: Any, channels: int | None, mask: Any = None, gaps: bool = True
) -> list[np.ndarray]:
    """Each sample as floats (channels, time), with NaN where it is unobserved."""
    x, mask = plain(x), plain(mask)
    if isinstance(x, np.ndarray) and x.dtype != object and x.ndim not in (2, 3):
        raise InputError(f"Sequences must be (n, channels, time), not of shape {x.shape}.")
    if not hasattr(x, "__len__") or not len(x):
        raise InputError("There are no sequences.")
    if mask is not None and len(mask) != len(x):
        raise InputError(f"There are {len(x)} sequences but {len(mask)} masks.")
    checked = []
    for number, sample in enumerate(x.to_numpy() if hasattr(x, "to_numpy") else x):
        try:
            values = np.asarray(plain(sample), np.float64)
            values = values[None] if values.ndim == 1 else values
            if mask is not None:
                seen = np.broadcast_to(np.asarray(mask[number], bool), values.shape)
                if not gaps and not np.isfinite(values[seen]).all():
                    raise ValueError("it has a value that is not finite")
                values = np.where(seen, values, np.nan)
            if channels is None and values.ndim == 2 and 5 > values.shape[1] < len(values) / 3:
                raise ValueError(
                    f"its shape {values.shape} looks like (time, channels). "
                    "The order is (n, channels, time): use x.transpose(0, 2, 1)"
                )
            channels = channels or len(values)
            _check_one(values, channels, gaps or mask is not None)
        except (TypeError, ValueError) as error:
            raise InputError(f"Sample {number} cannot be used: {error}.") from None
        checked.append(values)
    return checked


def _check_one(values: np.ndarray, channels: int, gaps: bool) -> None:
    if not values.size:
        raise ValueError("it is empty")
    if values.ndim != 2 or len(values) != channels:
        raise ValueError(f"it has shape {values.shape}, not ({channels} channels, time)")
    if channels > MAX_CHANNELS or values.shape[1] > MAX_STEPS:
        raise ValueError(
            f"its (channels, time) of {values.shape} is over the limit, {MAX_CHANNELS, MAX_STEPS}"
        )
    if np.vdot(values, values) < LARGEST:  # the usual case, at the cost of one pass
        return
    missing = np.isnan(values)
    if (missing.any() and not gaps) or np.isinf(values).any():
        raise ValueError("it has a value that is not finite")
    if missing.all():
        raise ValueError("it has no observed value")
    if np.nanmax(np.abs(values)) > LARGEST:
        raise ValueError(f"it has a value over {LARGEST:g}")


def span(values: np.ndarray, padding: Padding) -> slice:
    """The steps between the padding at a sequence's ends."""
    if padding is None:
        return slice(0, values.shape[1])
    steps = np.flatnonzero((values if padding == "zeros" else ~np.isnan(values)).any(0))
    if not len(steps):
        return slice(0, values.shape[1])
    return slice(steps[0] if padding == "zeros" else 0, steps[-1] + 1)


def bridged(values: np.ndarray) -> np.ndarray:
    """Gaps crossed by straight lines. A channel with nothing observed becomes zero."""
    steps = np.arange(values.shape[1])
    pairs = zip(values, ~np.isnan(values), strict=True)
    return np.stack(
        [np.interp(steps, steps[s], v[s]) if s.any() else steps * 0.0 for v, s in pairs]
    )


@lru_cache(256)
def resampler(length: int, steps: int) -> np.ndarray:
    """(length, steps) weights: linear interpolation upwards, a triangular filter downwards."""
    stride = (length - 1) / (steps - 1)
    distance = np.abs(np.arange(length)[:, None] - np.arange(steps) * stride)
    weights = (1 - distance / max(stride, 1)).clip(0)
    return (weights / weights.sum(0)).astype(np.float32)


def resampled(values: np.ndarray, steps: int) -> np.ndarray:
    """(channels, any length) → (channels, steps). A long one is resampled without a matrix."""
    length = values.shape[1]
    if length * steps > _WEIGHTS and length >= 2 * steps:
        edges = np.linspace(0, length, steps + 1).astype(int)
        values = np.add.reduceat(values, edges[:-1], axis=1) / np.diff(edges)
    elif length * steps > _WEIGHTS and length != steps:
        times = np.linspace(0, length - 1, steps)
        values = np.stack([np.interp(times, np.arange(length), row) for row in values])
    values = values.astype(np.float32)
    return values if values.shape[1] == steps else values @ resampler(length, steps)


@register("sequence_inputs")
class SequenceInputs(Inputs):
    """Sequences without their padding, standardised, and stretched to one number of steps.

    The number of steps that each had is its feature "length".

    `names` are the channels' names, if the training file had any. With the style `handwriting`, the
    first two channels are a pen's velocities.
    """

    def __init__(
        self,
        centre: Sequence[float],
        scale: Sequence[float],
        steps: int,
        padding: Padding = None,
        names: Sequence[str] | None = None,
        style: Style = "series",
    ) -> None:
        self.centre, self.scale = np.array(centre)[:, None], np.array(scale)[:, None]
        self.shape, self.padding, self.names = (len(centre), steps), padding, names
        self.style = style

    @staticmethod
    def fitted(x: Any, **settings: Any) -> Spec:
        """The spec for sequences like these."""
        examples = check_sequences(x, None)
        padding = settings.pop("padding", None) or _padding(examples)
        examples = [values[:, span(values, padding)] for values in examples]
        pooled = np.ma.masked_invalid(np.concatenate(examples, 1))
        centre, overall = pooled.mean(1).filled(0), pooled.std(1).filled(0)
        # Movement within sequences sets the scale, unless they hardly have any.
        within = [(v if np.isfinite(v).all() else bridged(v)).var(1) for v in examples]
        spread = np.maximum(np.sqrt(np.mean(within, 0)), 0.01 * overall)
        most = np.clip(_VALUES // len(centre), 128, 2048)
        # One scale keeps the channels' proportions, but a channel in other units is brought near.
        common = np.sqrt(np.mean(spread**2)) or 1.0
        varies = spread > 1e-9 * np.abs(centre)
        return {
            "part": "sequence_inputs",
            "centre": centre.tolist(),
            "scale": np.where(varies, np.minimum(common, 3 * spread), common).tolist(),
            "steps": int(np.clip(np.median([values.shape[1] for values in examples]), 16, most)),
            "padding": padding,
            **settings,
        }

    def check(self, x: Any, mask: Any = None) -> tuple[Samples, None]:
        return check_sequences(x, self.shape[0], mask), None

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        steps = self.shape[1]
        centred = [sample[:, span(sample, self.padding)] - self.centre for sample in x]
        values = np.stack([resampled(sample, steps) for sample in centred])
        gappy = np.flatnonzero(np.isnan(values).any((1, 2)))
        seen = np.ones(values.shape, bool)
        for index in gappy:
            values[index] = resampled(bridged(centred[index]), steps)
            share = resampled((~np.isnan(centred[index])).astype(np.float32), steps)
            # Lines bridge scattered missing values well. Only a real gap counts as unobserved.
            seen[index] = share >= min(0.2, share.max())
        values /= self.scale.astype(np.float32)
        lengths = torch.tensor([float(sample.shape[1]) for sample in centred])
        observed = torch.from_numpy(seen) if len(gappy) else None
        return Observation(torch.from_numpy(values), observed, {"length": lengths})

    def filled(self, sample: np.ndarray, prediction: Tensor) -> np.ndarray:
        """A raw sample with each gap filled from a prediction, which is bent to meet both ends."""
        inside = span(sample, self.padding)
        part, restored = sample[:, inside], sample.copy()
        times = np.linspace(0, self.shape[1] - 1, part.shape[1])
        guess = np.stack([np.interp(times, np.arange(len(c)), c) for c in prediction.cpu().numpy()])
        guess = guess * self.scale + self.centre
        restored[:, inside] = np.where(np.isnan(part), guess + bridged(part - guess), part)
        return restored

    def drawable(self, values: Tensor) -> np.ndarray:
        drawn = values.cpu().numpy()
        if self.style == "handwriting":
            return (drawn * self.scale + self.centre)[..., :2, :].cumsum(-1)
        return drawn


def _padding(examples: list[np.ndarray]) -> Padding:
    """What sequences like these are padded with. A lone channel's zeros may be real values."""
    if np.mean([np.isnan(values[:, -1]).all() for values in examples]) > 0.5:
        return "nan"
    if len({values.shape for values in examples}) > 1:
        return "zeros"  # later input may come padded to one length, even if these are not
    zeros = np.mean([not values[:, -2:].any() or not values[:, :2].any() for values in examples])
    return "zeros" if zeros > 0.5 and len(examples[0]) > 1 else None


@register("trajectory_inputs")
class TrajectoryInputs(Inputs):
    """EGEM's characters: x and y velocities, padded with zeros, summed, and standardised."""

    style = "handwriting"
    STEPS = 205

    def __init__(self, centre: Sequence[float], scale: Sequence[float]) -> None:
        self.centre, self.scale = np.array(centre)[:, None], np.array(scale)[:, None]
        self.shape = (2, self.STEPS)

    @classmethod
    def fitted(cls, x: Samples) -> Spec:
        positions = cls([0, 0], [1, 1]).observe(x).values.double()
        centre, scale = positions.mean((0, 2)).tolist(), positions.std((0, 2)).tolist()
        return {"part": "trajectory_inputs", "centre": centre, "scale": scale}

    def check(self, x: Any, mask: Any = None) -> tuple[Samples, None]:
        checked = check_sequences(x, 3, mask, gaps=False)
        for number, sample in enumerate(checked):
            if sample[:, self.STEPS :].any():
                raise InputError(f"Sample {number} is longer than the model's {self.STEPS} steps.")
        return checked, None

    def observe(self, x: Samples, mask: Samples | None = None) -> Observation:
        velocities = np.zeros((len(x), *self.shape))
        for row, sample in zip(velocities, x, strict=True):
            row[:, : sample.shape[1]] = sample[:2, : self.STEPS]
        missing = np.isnan(velocities)
        for index in np.flatnonzero(missing.any((1, 2))):
            velocities[index] = bridged(velocities[index])
        positions = torch.from_numpy((velocities.cumsum(2) - self.centre) / self.scale).float()
        return Observation(positions, torch.from_numpy(~missing) if missing.any() else None)

    def drawable(self, values: Tensor) -> np.ndarray:
        return values.cpu().numpy() * self.scale + self.centre
