"""The convolutional decoder's layers, as the products that its kernel computes.

A feature map is (height, width, channels), within a border of zeros. A transposed convolution of
stride 2 is four products, one for each place in a 2 × 2 cell of its output, because each place
is reached by other parts of the filter. Its gradient is an ordinary convolution: one product.

The last layer has too few channels to fill a register. So each of its input pixels computes its
share of the 3 × 3 logits around it, and the kernel adds these shares up.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pplightning.networks.decoding.kernel import (
    PLAIN,
    RELU,
    THROUGH_RELU,
    THROUGH_RELU_PAIRED,
    TILE,
    WIDTH,
    Offsets,
    Plan,
    Product,
)
from pplightning.networks.decoding.pairs import paired_rows
from pplightning.networks.kernels import Floats, aligned
from pplightning.networks.lanes import LANES

Places = NDArray[np.int64]  # offsets into the memory
Layer = tuple[Floats, Floats]  # weights and bias, in torch's shapes

# In one axis: for an even and an odd output, pairs (how far on the input is, the filter's index).
_REACHED_BY = ([(0, 1)], [(0, 2), (1, 0)])


class _Memory:
    """Hands out the places of a thread's memory."""

    def __init__(self) -> None:
        self.size = 0

    def rows(self, count: int, length: int) -> Places:
        """Where each row starts."""
        start, self.size = self.size, self.size + _whole(count * length, WIDTH)
        return start + length * np.arange(count)

    def feature_map(self, height: int, width: int, channels: int) -> Places:
        """Where each pixel starts, the border included: (height + 2, width + 2)."""
        return self.rows((height + 2) * (width + 2), channels).reshape(height + 2, width + 2)


def plan(shape: tuple[int, ...], linear: Layer, convolutions: list[Layer], pairs: bool) -> Plan:
    """For a decoder that draws images of `shape`, (channels, height, width).

    With `pairs`, the gradients to the feature maps are in bfloat16. The error is always in float32.
    """
    (channels, *image), memory = shape, _Memory()
    height, width = (math.ceil(side / 4) for side in image)
    memory.rows(1, math.prod(shape))  # the image
    maps = [
        memory.feature_map(height << level, width << level, len(filters))
        for level, (filters, _) in enumerate(convolutions)
    ]
    up, down, ending = [], [], THROUGH_RELU_PAIRED if pairs else THROUGH_RELU
    for (filters, bias), below, above in zip(convolutions, maps, maps[1:], strict=False):
        up += _doubling(filters, bias, below, above)
        down.append(_gradient(filters, below, above, 2, ending, pairs))

    filters, bias = convolutions[-1]
    shares = memory.feature_map(4 * height, 4 * width, _whole(9 * channels, WIDTH))
    slopes = memory.feature_map(4 * height, 4 * width, channels)
    by_share = filters.transpose(0, 2, 3, 1).reshape(len(filters), -1)
    up.append(_product(_inside(maps[-1]), _inside(shares), [0], by_share, PLAIN))
    down.append(_gradient(filters, maps[-1], slopes, 1, ending, pairs=False))
    # A pixel's top left neighbour reaches it through the bottom right of the filter.
    neighbours = (shares[:3, :3] - shares[0, 0]).ravel() + channels * np.arange(9)[::-1]
    each_channel, cropped = np.arange(channels)[:, None, None], np.s_[: image[0], : image[1]]

    matrix, matrix_bias = linear
    codes, first_maps, code_gradients = (
        memory.rows(TILE, _whole(length, WIDTH)) for length in (*matrix.T.shape, matrix.shape[1])
    )
    return Plan(
        linear=_product(codes, first_maps, [0], matrix.T, RELU, matrix_bias),
        up=tuple(up),
        down=tuple(down[::-1]),
        linear_back=_product(first_maps, code_gradients, [0], matrix, PLAIN, pairs=pairs),
        first_map=_offsets(
            _inside(maps[0])[..., None] + np.arange(0, len(convolutions[0][0]), LANES)
        ),
        shares=_offsets(shares[cropped] + each_channel),
        neighbours=_offsets(neighbours),
        slopes=_offsets(_inside(slopes)[cropped] + each_channel),
        bias=bias.repeat(math.prod(image)),
        size=memory.size,
    )


def _doubling(filters: Floats, bias: Floats, below: Places, above: Places) -> list[Product]:
    """A transposed convolution of stride 2 and its ReLU."""
    products = []
    for row, column in itertools.product(range(2), repeat=2):
        parts = list(itertools.product(_REACHED_BY[row], _REACHED_BY[column]))
        steps = [below[down, across] - below[0, 0] for (down, _), (across, _) in parts]
        weights = np.concatenate([filters[:, :, y, x] for (_, y), (_, x) in parts])
        targets = _inside(above)[row::2, column::2]
        products.append(_product(_inside(below), targets, steps, weights, RELU, bias))
    return products


def _gradient(
    filters: Floats, below: Places, above: Places, stride: int, ending: int, pairs: bool
) -> Product:
    """From the gradient to a transposed convolution's output, back through the ReLU before it."""
    weights = filters.transpose(2, 3, 1, 0).reshape(-1, len(filters))
    corners, steps = above[:-2:stride, :-2:stride], (above[:3, :3] - above[0, 0]).ravel()
    return _product(corners, _inside(below), steps, weights, ending, pairs=pairs)


def _product(
    sources: Places,
    targets: Places,
    steps: Any,
    weights: Floats,
    ending: int,
    bias: Floats | None = None,
    pairs: bool = False,
) -> Product:
    """A pixel reads a run of channels at each of the `steps` from its source.

    `weights` are (steps × channels read, channels written).
    """
    reach = np.add.outer(steps, np.arange(len(weights) // len(steps)))
    if pairs:  # they fill the first half of each block of channels
        reach, weights = reach.reshape(-1, WIDTH)[:, :LANES], paired_rows(weights)
    inputs, outputs = weights.shape
    table = np.zeros((inputs + 1, _whole(outputs, WIDTH)), np.float32)
    table[:-1, :outputs], table[-1, :outputs] = weights, 0 if bias is None else bias
    blocks = table.reshape(inputs + 1, -1, WIDTH).swapaxes(0, 1)
    packed = aligned(blocks[:, :-1].size)
    packed.reshape(blocks[:, :-1].shape)[:] = blocks[:, :-1]
    return Product(
        sources=_offsets(np.resize(sources, _whole(sources.size, TILE))),
        targets=_offsets(targets),
        reach=_offsets(reach),
        weights=packed.reshape(len(blocks), -1, LANES),
        bias=blocks[:, -1].reshape(-1, 2, LANES).copy(),
        ending=ending,
        pairs=pairs,
    )


def _inside(feature_map: Places) -> Places:
    return feature_map[1:-1, 1:-1]


def _offsets(places: Places) -> Offsets:
    return places.ravel().astype(np.uint64)


def _whole(count: int, unit: int) -> int:
    """Rounded up to a multiple of `unit`."""
    return math.ceil(count / unit) * unit
