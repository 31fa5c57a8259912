"""The convolutional decoder's squared error and its gradient to the code, fused for the CPU.

One image at a time goes up through the layers and its error comes back down, so that its feature
maps stay in the cache. Every layer, in either direction, is one or more `Product`s, which
`layout.py` describes. A gradient overwrites the feature map that it belongs to.
"""

# mypy: allow-untyped-decorators

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplightning.networks.decoding.pairs import dot, paired
from pplightning.networks.kernels import Floats, compiled, inlined
from pplightning.networks.lanes import LANES, fma, load, sigmoid, splat, store, where_above

Offsets = NDArray[np.uint64]  # unsigned, so that Numba does not test them for negative indices

WIDTH = 2 * LANES  # channels that are computed together
TILE = 8  # pixels that are computed together
# What becomes of a product's sums. The last two are gradients that go back through a ReLU.
PLAIN, RELU, THROUGH_RELU, THROUGH_RELU_PAIRED = range(4)


class Product(NamedTuple):
    """memory[targets[p] + j] = bias[j] + Σₖ memory[sources[p] + reach[k]] · weights[k, j].

    p is a pixel, and the channels j come in blocks of `WIDTH`.
    """

    sources: Offsets  # (pixels,), then spare ones up to a multiple of TILE
    targets: Offsets  # (pixels,), each a multiple of LANES
    reach: Offsets  # (inputs,)
    weights: Floats  # (blocks, inputs × 2, LANES)
    bias: Floats  # (blocks, 2, LANES)
    ending: int
    pairs: bool  # whether what it reads, and its weights, are pairs of bfloat16


class Plan(NamedTuple):
    """A decoder as products, and the places in a thread's memory that they work on."""

    linear: Product  # from `TILE` codes to their first feature maps
    up: tuple[Product, ...]  # from one image's first feature map to its logits' shares
    down: tuple[Product, ...]  # from the gradient to its logits back to that feature map
    linear_back: Product  # from `TILE` such gradients to the gradients to their codes
    first_map: Offsets  # where each run of LANES values of that map goes, within its border
    shares: Offsets  # (values,): where the top left neighbour's share of each logit is
    neighbours: Offsets  # (9,): how far from there each neighbour's share is
    slopes: Offsets  # (values,): where the gradient to each logit goes
    bias: Floats  # (values,): of the logits
    size: int  # of the memory


class Job(NamedTuple):
    """The kernel's C-contiguous inputs and outputs. An empty array is one that is not in use."""

    code: Floats  # (slots, latent)
    target: Floats  # (samples, values); each sample has as many slots
    mask: Floats  # (samples, values)
    error: Floats  # out: (slots,)
    gradient: Floats  # out: (slots, latent)


@inlined
def _added(sums: Any, value: float, weights: Any, pairs: bool) -> Any:
    if pairs:
        return dot(splat(value), weights[0], sums[0]), dot(splat(value), weights[1], sums[1])
    return fma(splat(value), weights[0], sums[0]), fma(splat(value), weights[1], sums[1])


@inlined
def _finish(rows: Floats, row: int, sums: Any, ending: int) -> None:
    zero, (low, high) = splat(0), sums
    if ending == RELU:  # compared in this order, a NaN stays a NaN
        low, high = where_above(zero, low, zero, low), where_above(zero, high, zero, high)
    elif ending != PLAIN:
        low = where_above(load(rows, row), zero, low, zero)
        high = where_above(load(rows, row + 1), zero, high, zero)
    store(rows, row, paired(low, high) if ending == THROUGH_RELU_PAIRED else low)
    store(rows, row + 1, high)


@inlined
def _tiles(product: Product, memory: Floats, rows: Floats, pixels: int, pairs: bool) -> None:
    for block in range(len(product.weights)):
        weights, bias = product.weights[block], product.bias[block]
        for first in range(0, pixels, TILE):
            # The sums of a tile have a variable each, so that they stay in registers.
            a = b = c = d = e = f = g = h = load(bias, 0), load(bias, 1)
            at = product.sources[first:]
            for k in range(len(product.reach)):
                row, step = (load(weights, 2 * k), load(weights, 2 * k + 1)), product.reach[k]
                a = _added(a, memory[at[0] + step], row, pairs)
                b = _added(b, memory[at[1] + step], row, pairs)
                c = _added(c, memory[at[2] + step], row, pairs)
                d = _added(d, memory[at[3] + step], row, pairs)
                e = _added(e, memory[at[4] + step], row, pairs)
                f = _added(f, memory[at[5] + step], row, pairs)
                g = _added(g, memory[at[6] + step], row, pairs)
                h = _added(h, memory[at[7] + step], row, pairs)
            tile = a, b, c, d, e, f, g, h
            for place in range(TILE):
                if first + place < pixels:
                    target = np.int64(product.targets[first + place]) // LANES + 2 * block
                    _finish(rows, target, tile[place], product.ending)


@compiled
def _multiply(product: Product, memory: Floats, rows: Floats, pixels: int) -> None:
    """Compute the first `pixels`. `rows` is the same `memory`, as (rows, LANES)."""
    if product.pairs:  # a constant argument gives each case a loop of its own
        _tiles(product, memory, rows, pixels, True)
    else:
        _tiles(product, memory, rows, pixels, False)


@compiled
def _compare(plan: Plan, job: Job, slot: int, memory: Floats, rows: Floats) -> None:
    """Add up the logits, find the image's error, and leave the error's gradient to the logits.

    The image is kept at the start of the memory.
    """
    values, sample = len(plan.bias), slot * len(job.target) // len(job.code)
    for value in range(values):
        logit = plan.bias[value]
        for neighbour in range(9):
            logit += memory[plan.shares[value] + plan.neighbours[neighbour]]
        memory[value] = logit
    for row in range(-(-values // LANES)):
        store(rows, row, sigmoid(load(rows, row)))
    total = 0.0
    for value in range(values):
        pixel = memory[value]
        difference = pixel - job.target[sample, value]
        if len(job.mask):
            difference *= job.mask[sample, value]
        total += difference * difference
        memory[plan.slopes[value]] = (difference + difference) * (pixel - pixel * pixel)
    job.error[slot] = total


@compiled
def run_tile(plan: Plan, job: Job, first: int, memory: Floats, rows: Floats) -> None:
    """Fill the job's outputs for up to `TILE` slots from `first`."""
    count, latent = min(TILE, len(job.code) - first), job.code.shape[1]
    for place in range(count):
        code = memory[plan.linear.sources[place] :]
        for k in range(latent):
            code[k] = job.code[first + place, k]
    _multiply(plan.linear, memory, rows, count)
    for place in range(count):
        own = np.int64(plan.linear.targets[place]) // LANES
        for row in range(len(plan.first_map)):
            store(rows, np.int64(plan.first_map[row]) // LANES, load(rows, own + row))
        for product in plan.up:
            _multiply(product, memory, rows, len(product.targets))
        _compare(plan, job, first + place, memory, rows)
        if len(job.gradient):
            for product in plan.down:
                _multiply(product, memory, rows, len(product.targets))
            for row in range(len(plan.first_map)):
                store(rows, own + row, load(rows, np.int64(plan.first_map[row]) // LANES))
    if len(job.gradient):
        _multiply(plan.linear_back, memory, rows, count)
        for place in range(count):
            gradient = memory[plan.linear_back.targets[place] :]
            for k in range(latent):
                job.gradient[first + place, k] = gradient[k]
