"""Statistics of a sequence's local shapes: which of several random filters fits each step best.

This follows Hydra (Dempster, Schmidt and Webb 2023). Here the signal is smoothed to each filter's
scale, and the filters keep some response to its level.
"""

# mypy: allow-untyped-decorators

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pplightning.inference.filters import constant
from pplightning.networks import kernels
from pplightning.networks.lanes import LANES, fma, load, product_tile, splat, store, where_above
from pplightning.networks.threads import share_rows

FILTERS, TAPS = 8, 9  # in one contest; a block holds `LANES` contests of one scale
_MIXED = 8  # the most channels that a contest adds up
_SAMPLES = 16  # a thread takes this many at a time
# Responses that differ by less are equal. Otherwise rounding would decide on a flat stretch.
_TIE = 1e-5
_respond = product_tile(FILTERS, transposed=False)


@lru_cache(16)
def blocks(channels: int, steps: int, repeats: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's (spacing of taps, whether it reads slopes), channel mixes and filters."""
    random = np.random.default_rng(0)
    spacings = 2 ** np.arange(int(np.log2((steps - 1) / 4)) + 1)
    kinds = np.array([(spacing, slopes) for spacing in spacings for slopes in (0, 1)] * repeats)
    filters = random.normal(size=(len(kinds), FILTERS, TAPS, LANES))
    filters -= filters.mean(2, keepdims=True) / 2
    filters /= np.abs(filters).sum(2, keepdims=True)
    shape = (len(kinds), channels, LANES)
    counts = (min(channels, _MIXED) + 1) ** random.random((len(kinds), 1, LANES))
    mixes = (random.random(shape).argsort(1) + 1 <= counts) * random.choice([-1, 1], shape)
    return kinds, _aligned(mixes), _aligned(filters.swapaxes(1, 2))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A float32 copy in which no row of lanes straddles two cache lines."""
    copy = kernels.aligned(array.size).reshape(array.shape)
    copy[...] = array
    return copy


def contests(values: Tensor, repeats: int = 1) -> Tensor:
    """(sample, channel, time) → (sample, statistic).

    For each filter, the square roots of its summed response where that is its contest's highest,
    and of the number of steps where it is the lowest.
    """
    return (compiled if values.is_cpu else convolved)(values, repeats).flatten(1).sqrt_()


@constant
def _weights(which: int, channels: int, steps: int, repeats: int) -> Tensor:
    """The mixes (1) or the filters (2) of `blocks`, on a device."""
    return torch.from_numpy(blocks(channels, steps, repeats)[which])


def convolved(values: Tensor, repeats: int) -> Tensor:
    """The sums (sample, block, 2 × filter, contest), on any device."""
    size = (values.shape[1], values.shape[2], repeats)
    signals, found = (values, functional.pad(values.diff(), (0, 1))), []
    weights = zip(_weights(values, 1, *size), _weights(values, 2, *size), strict=True)
    for (spacing, slopes), (mix, taps) in zip(blocks(*size)[0].tolist(), weights, strict=True):
        reach = TAPS // 2 * spacing
        padding = (reach + spacing // 2, reach + (spacing - 1) // 2)
        smooth = functional.avg_pool1d(functional.pad(mix.T @ signals[slopes], padding), spacing, 1)
        z = functional.conv1d(
            smooth, taps.transpose(0, 2).reshape(-1, 1, TAPS), dilation=spacing, groups=LANES
        )
        z = z.unflatten(1, (LANES, FILTERS))
        won, lost = z * ((z == z.amax(2, True)) & (z > _TIE)), z <= z.amin(2, True) + _TIE
        found.append(torch.cat([won.sum(3), lost.sum(3)], 2).mT)
    return torch.stack(found, 1)


def compiled(values: Tensor, repeats: int) -> Tensor:
    """The same on the CPU, many times faster."""
    x = values.contiguous().numpy()
    kinds, mixes, filters = blocks(x.shape[1], x.shape[2], repeats)
    found = values.new_zeros(len(x), len(kinds), 2 * FILTERS, LANES)

    def work(rows: slice) -> None:
        # Room for the signal between zeros, before and after smoothing, and for the responses.
        room = values.new_zeros(3, 4 * x.shape[2], LANES).numpy()
        _compete(x[rows], kinds, mixes, filters, room, found.numpy()[rows])

    share_rows(work, len(x), _SAMPLES)
    return found


@kernels.compiled
def _compete(
    x: np.ndarray,
    kinds: np.ndarray,
    mixes: np.ndarray,
    filters: np.ndarray,
    room: np.ndarray,
    found: np.ndarray,
) -> None:
    """For each block: mix the channels, smooth by a running mean, then hold a contest a step."""
    steps, zero, one = x.shape[2], splat(np.float32(0)), splat(np.float32(1))
    tie = splat(np.float32(_TIE))
    start, mixed, smooth, responses = 3 * steps // 2, room[0], room[1], room[2]
    for sample in range(len(x)):
        for block in range(len(kinds)):
            spacing, slopes = kinds[block]
            signal, mix, taps, sums = x[sample], mixes[block], filters[block], found[sample, block]
            for t in range(steps):
                total = zero
                for channel in range(len(signal)):
                    value = signal[channel, t]
                    if slopes:
                        value = signal[channel, min(t + 1, steps - 1)] - value
                    total = fma(splat(value), load(mix, channel), total)
                store(mixed, start + t, total)

            reach, total, share = TAPS // 2 * spacing, zero, splat(np.float32(1 / spacing))
            for t in range(start - reach, start + steps + reach):
                newest = t + (spacing - 1) // 2
                total = total + load(mixed, newest) - load(mixed, newest - spacing)
                store(smooth, t, total * share)

            for t in range(start - reach, start - reach + steps):
                highest, lowest = splat(np.float32(-np.inf)), splat(np.float32(np.inf))
                _respond(responses, taps, smooth[t : t + TAPS * spacing : spacing], 0)
                for k in range(FILTERS):
                    z = load(responses, k)
                    highest = where_above(z, highest, z, highest)
                    lowest = where_above(lowest, z, z, lowest)
                won, lowest = where_above(highest, tie, highest, zero), lowest + tie
                for k in range(FILTERS):
                    z, losses = load(responses, k), load(sums, FILTERS + k)
                    store(sums, k, load(sums, k) + where_above(highest, z, zero, won))
                    store(sums, FILTERS + k, losses + where_above(z, lowest, zero, one))
