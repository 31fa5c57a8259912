"""The stacked LSTM's forward pass, error and backward pass through time, fused for the CPU.

A slot is one (sample, hypothesis) pair. Slots run in blocks of `LANES`, one to a SIMD lane.
A single sample fills the lanes with its experts, and a large batch with samples of one expert.
A block's whole history stays in the cache between its forward and backward pass.
`StackedLSTM` gives the equations and the layout of the weights.
"""

# mypy: allow-untyped-decorators

import math
import os
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pplightning.networks.kernels import Floats, aligned, compiled, inlined
from pplightning.networks.lanes import (
    LANES,
    fma,
    load,
    product_tile,
    sigmoid,
    splat,
    store,
    tanh,
)

Indices = NDArray[np.int64]


class Job(NamedTuple):
    """The kernel's C-contiguous inputs and outputs. An empty array is one that is not in use.

    A slot's loss is Σ precision · (prediction − target)², or Σ target · prediction if `linear`.
    """

    weights: Floats  # (experts, rows, columns)
    code: Floats  # (slots, code)
    expert: Indices  # (slots,)
    target: Floats  # (slots or samples, channels, steps)
    precision: Floats  # (slots or samples, channels, steps)
    linear: bool
    prediction: Floats  # out: (slots, channels, steps)
    error: Floats  # out: (slots,)
    code_gradient: Floats  # out: (slots, code)
    weight_gradient: Floats  # out: (slots, rows, columns)


class _Block(NamedTuple):
    """One thread's working memory. Every array of floats has a further last axis of lanes."""

    weights: Floats  # (rows, columns)
    weight_gradient: Floats  # (rows, columns)
    code: Floats  # (code,)
    state: Floats  # (rows,): h, 1, code
    state_gradient: Floats  # (rows,)
    cell_gradient: Floats  # (units,)
    signal_gradient: Floats  # (columns,)
    signal: Floats  # (steps + 1, columns): the gates of step t + 1, the prediction of step t
    cell: Floats  # (steps + 1, 2 units): c, tanh c
    target: Floats  # (steps, channels)
    precision: Floats  # (steps, channels)
    error: Floats  # (1,)
    loaded: Indices  # (2, LANES): which of the job's targets and precisions each lane holds


def _product(transposed: bool) -> Any:
    """Make `product(out, matrix, vector)` of any size, from tiles that fit the registers."""
    wide, narrow, single = (product_tile(width, transposed) for width in (10, 2, 1))

    def product(out: Floats, matrix: Floats, vector: Floats) -> None:
        size = len(out)
        # From 5 entries on, it is quicker to finish with a wide tile that overlaps the one before.
        covered = size if size > 10 and size % 10 > 4 else size - size % 10
        for first in range(0, covered, 10):
            wide(out, matrix, vector, min(first, size - 10))
        for first in range(covered, size - 1, 2):
            narrow(out, matrix, vector, first)
        if (size - covered) % 2:
            single(out, matrix, vector, size - 1)

    return inlined(product)


_project = _product(transposed=False)
_project_back = _product(transposed=True)


@inlined
def _clear(array: Floats) -> None:
    for row in range(len(array)):
        store(array, row, splat(0))


@compiled
def _forward(weights: Floats, block: _Block) -> None:
    """Fill the block's history from its code."""
    units, steps, state = len(block.cell_gradient), len(block.signal) - 1, block.state
    _clear(state)
    _clear(block.cell[0])
    store(state, units, splat(1))
    for k in range(len(block.code)):
        store(state, units + 1 + k, load(block.code, k))
    for t in range(steps + 1):
        gates = block.signal[t]
        _project(gates, weights, state[: units + 1 if t else len(state)])
        if t == steps:
            break
        before, after = block.cell[t], block.cell[t + 1]
        for j in range(units):
            i, f = sigmoid(load(gates, j)), sigmoid(load(gates, units + j))
            g = tanh(load(gates, 2 * units + j))
            store(gates, j, i)
            store(gates, units + j, f)
            store(gates, 2 * units + j, g)
            store(after, j, fma(f, load(before, j), i * g))
        for j in range(units):
            o, squashed = sigmoid(load(gates, 3 * units + j)), tanh(load(after, j))
            store(gates, 3 * units + j, o)
            store(after, units + j, squashed)
            store(state, j, o * squashed)


@compiled
def _compare(block: _Block, weighted: bool, linear: bool) -> None:
    """Sum the squared error, and replace the prediction by the loss's gradient to it."""
    first, total = 4 * len(block.cell_gradient), splat(0)
    for t in range(len(block.target)):
        signal, target, precision = block.signal[t + 1], block.target[t], block.precision[t]
        part = splat(0)
        for channel in range(len(target)):
            difference = load(signal, first + channel) - load(target, channel)
            scaled = difference * load(precision, channel) if weighted else difference
            part = fma(scaled, difference, part)
            store(signal, first + channel, load(target, channel) if linear else scaled + scaled)
        total = total + part
    store(block.error, 0, total)


@inlined
def _cell_backward(block: _Block, t: int) -> None:
    """From the gradients to h and c after step t + 1, those to its gates and to c before it."""
    units, one, out = len(block.cell_gradient), splat(1), block.signal_gradient
    gates, before, after = block.signal[t], block.cell[t], block.cell[t + 1]
    for j in range(units):
        i, f = load(gates, j), load(gates, units + j)
        g, o = load(gates, 2 * units + j), load(gates, 3 * units + j)
        squashed, to_squashed = load(after, units + j), load(block.state_gradient, j) * o
        to_cell = fma(to_squashed, one - squashed * squashed, load(block.cell_gradient, j))
        to_g, to_before = to_cell * i, to_cell * f
        store(out, j, to_g * g * (one - i))
        store(out, units + j, to_before * load(before, j) * (one - f))
        store(out, 2 * units + j, to_g * (one - g * g))
        store(out, 3 * units + j, to_squashed * squashed * (one - o))
        store(block.cell_gradient, j, to_before)


@compiled
def _add_weight_gradient(block: _Block, t: int) -> None:
    """Add the outer product of the state at step t and the gradient to the signal it gave."""
    units, gradient = len(block.cell_gradient), block.signal_gradient
    for row in range(0 if t else units, units + 1 if t else len(block.state)):
        if row < units:
            state = load(block.signal[t - 1], 3 * units + row) * load(block.cell[t], units + row)
        else:
            state = load(block.state, row)
        total = block.weight_gradient[row]
        for column in range(len(gradient)):
            store(total, column, fma(state, load(gradient, column), load(total, column)))


@compiled
def _backward(weights: Floats, block: _Block, to_weights: bool) -> None:
    """Carry the gradient back through time, to the first state and, if asked, to the weights."""
    units, steps = len(block.cell_gradient), len(block.signal) - 1
    gradient = block.signal_gradient
    _clear(gradient)
    _clear(block.cell_gradient)
    for row in range(len(block.state) if to_weights else 0):
        _clear(block.weight_gradient[row])
    for t in range(steps, -1, -1):
        if t < steps:
            _cell_backward(block, t)
        for column in range(4 * units, len(gradient)):
            store(gradient, column, load(block.signal[t], column) if t else splat(0))
        if to_weights:
            _add_weight_gradient(block, t)
        _project_back(block.state_gradient[: units if t else len(block.state)], weights, gradient)


@compiled
def _to_lane(lanes: Floats, lane: int, matrix: Floats) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            lanes[row, column, lane] = matrix[row, column]


@compiled
def _load_row(
    lanes: Floats, loaded: Indices, lane: int, rows: Floats, slot: int, slots: int
) -> None:
    """Give a lane its slot's row of targets or precisions, unless the lane has it already."""
    row = slot * len(rows) // slots
    if len(rows) and loaded[lane] != row:
        loaded[lane] = row
        for t in range(rows.shape[2]):
            for channel in range(rows.shape[1]):
                lanes[t, channel, lane] = rows[row, channel, t]


@compiled
def _read_inputs(job: Job, block: _Block, slots: Indices, mixed: bool) -> None:
    """Give each lane its slot's inputs. Spare lanes repeat the last slot."""
    for lane in range(LANES):
        slot = slots[min(lane, len(slots) - 1)]
        for k in range(len(block.code)):
            block.code[k, lane] = job.code[slot, k]
        if mixed:
            _to_lane(block.weights, lane, job.weights[job.expert[slot]])
        _load_row(block.target, block.loaded[0], lane, job.target, slot, len(job.code))
        _load_row(block.precision, block.loaded[1], lane, job.precision, slot, len(job.code))


@compiled
def _write_outputs(job: Job, block: _Block, slots: Indices) -> None:
    units = len(block.cell_gradient)
    for lane in range(len(slots)):
        slot = slots[lane]
        if len(job.error):
            job.error[slot] = block.error[0, lane]
        for k in range(job.code_gradient.shape[1]):
            job.code_gradient[slot, k] = block.state_gradient[units + 1 + k, lane]
        for channel in range(job.prediction.shape[1]):
            for t in range(job.prediction.shape[2]):
                job.prediction[slot, channel, t] = block.signal[t + 1, 4 * units + channel, lane]
        for row in range(job.weight_gradient.shape[1]):
            for column in range(job.weight_gradient.shape[2]):
                job.weight_gradient[slot, row, column] = block.weight_gradient[row, column, lane]


@compiled
def run_blocks(job: Job, block: _Block, order: Indices) -> None:
    """Run the slots in `order`. A block of one expert reads its weights in place, as scalars."""
    for lane in range(LANES):
        block.loaded[0, lane] = block.loaded[1, lane] = -1
    for start in range(0, len(order), LANES):
        slots = order[start : start + LANES]
        expert = job.expert[slots[0]]
        mixed = expert != job.expert[slots[-1]]
        _read_inputs(job, block, slots, mixed)
        if mixed:
            _forward(block.weights, block)
        else:
            _forward(job.weights[expert], block)
        if len(job.target):
            _compare(block, len(job.precision) > 0, job.linear)
        if len(job.code_gradient) and mixed:
            _backward(block.weights, block, len(job.weight_gradient) > 0)
        elif len(job.code_gradient):
            _backward(job.weights[expert], block, len(job.weight_gradient) > 0)
        _write_outputs(job, block, slots)


@lru_cache(maxsize=4 + (os.cpu_count() or 1))
def working_memory(thread: int, units: int, code: int, channels: int, steps: int) -> _Block:
    """A thread's working memory, aligned to cache lines and kept to spare it page faults."""

    def lanes(*shape: int) -> Floats:
        return aligned(math.prod(shape) * LANES).reshape(*shape, LANES)

    rows, columns = units + 1 + code, 4 * units + channels
    return _Block(
        weights=lanes(rows, columns),
        weight_gradient=lanes(rows, columns),
        code=lanes(code),
        state=lanes(rows),
        state_gradient=lanes(rows),
        cell_gradient=lanes(units),
        signal_gradient=lanes(columns),
        signal=lanes(steps + 1, columns),
        cell=lanes(steps + 1, 2 * units),
        target=lanes(steps, channels),
        precision=lanes(steps, channels),
        error=lanes(1),
        loaded=np.zeros((2, LANES), np.int64),
    )
