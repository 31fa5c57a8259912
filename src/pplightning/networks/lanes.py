"""SIMD arithmetic for Numba: a value that holds one float32 in each of `LANES` lanes.

The operations are generic LLVM vector instructions, which compile to whatever registers the CPU
has. They never mix lanes and allow no reassociation, so a lane's result depends on nothing but its
own inputs. In memory, lanes are an array's last axis, which must be contiguous.
"""

# mypy: allow-untyped-decorators, allow-subclassing-any

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

# tanh(x) ≈ x P(x²) / Q(x²): a minimax fit on |x| ≤ 8, beyond which tanh is 1 to within 3e-7.
_SATURATION = 8.0
_NUMERATOR = (1.529219845e-08, 2.193895300e-05, 3.574303467e-03, 1.344678715e-01, 1.0)
_DENOMINATOR = (8.547592818e-07, 3.415702138e-04, 2.617476675e-02, 4.678011646e-01, 1.0)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    """The Numba type of a vector of lanes."""


_lanes = _Lanes("float_lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _constant(value: float) -> Any:
    return ir.Constant(_VECTOR, [value] * LANES)


def _broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_constant(0.0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INDICES, None))


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    name = f"llvm.fmuladd.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [a, b, c])


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any]) -> Any:
    """A pointer to `array[index]`, as lanes if the index leaves the last axis open."""
    view = context.make_array(array_type)(context, builder, array)
    if len(index) == array_type.ndim:
        return cgutils.get_item_pointer(context, builder, array_type, view, index)
    shape = [*cgutils.unpack_tuple(builder, view.shape)[:-1], cgutils.intp_t(LANES)]
    strides = cgutils.unpack_tuple(builder, view.strides)
    pointer = cgutils.get_item_pointer2(
        context, builder, view.data, shape, strides, array_type.layout, [*index, cgutils.intp_t(0)]
    )
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _load(context: Any, builder: Any, array_type: Any, array: Any, index: list[Any]) -> Any:
    value = builder.load(_address(context, builder, array_type, array, index), align=4)
    return value if value.type == _VECTOR else _broadcast(builder, value)


def _polynomial(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    total = _constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = _multiply_add(builder, total, x, _constant(coefficient))
    return total


def _scaled_tanh(builder: Any, x: Any, scale: float, offset: float) -> Any:
    """scale · tanh(scale · x) + offset. A NaN stays a NaN."""
    for comparison, bound in ((">", _SATURATION / scale), ("<", -_SATURATION / scale)):
        beyond = builder.fcmp_ordered(comparison, x, _constant(bound))
        x = builder.select(beyond, _constant(bound), x)
    powers = [scale ** (2 * degree) for degree in reversed(range(len(_NUMERATOR)))]
    numerator = [scale**2 * power * c for power, c in zip(powers, _NUMERATOR, strict=True)]
    denominator = [power * c for power, c in zip(powers, _DENOMINATOR, strict=True)]
    square = builder.fmul(x, x)
    ratio = builder.fdiv(
        _polynomial(builder, numerator, square), _polynomial(builder, denominator, square)
    )
    return _multiply_add(builder, x, ratio, _constant(offset))


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda a, b: _lanes if a == b == _lanes else None

    @lower_builtin(function, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _lanes(types.float32), lambda _, builder, __, args: _broadcast(builder, args[0])


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""
    return _lanes(a, b, c), lambda _, builder, __, args: _multiply_add(builder, *args)


@intrinsic
def where_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _lanes(a, b, then, otherwise), emit


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    """The hyperbolic tangent, to within 4e-7."""
    return _lanes(x), lambda _, builder, __, args: _scaled_tanh(builder, args[0], 1.0, 0.0)


@intrinsic
def sigmoid(typing: Any, x: Any) -> Any:
    """1 / (1 + exp(−x)) = ½ tanh(x / 2) + ½."""
    return _lanes(x), lambda _, builder, __, args: _scaled_tanh(builder, args[0], 0.5, 0.5)


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """`array[row]` of a (rows, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(context, builder, array, args[0], [args[1]])

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """`array[row] = value` in a (rows, LANES) array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], [args[1]]), align=4)

    return types.void(array, types.intp, value), emit


def product_tile(width: int, transposed: bool) -> Any:
    """Make `tile(out, matrix, vector, first)`, which fills `width` entries of a product.

    out[j] = Σₖ matrix[k, j] · vector[k] for j from `first`, or with matrix[j, k] if transposed.
    The sums stay in registers. The matrix is (rows, columns), shared by the lanes, or
    (rows, columns, LANES); `out` and `vector` are (length, LANES).
    """

    def tile(typing: Any, out: Any, matrix: Any, vector: Any, first: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            entries = [builder.add(args[3], cgutils.intp_t(j)) for j in range(width)]
            sums = [cgutils.alloca_once_value(builder, _constant(0.0)) for _ in entries]
            shape = context.make_array(vector)(context, builder, args[2]).shape
            with cgutils.for_range(builder, builder.extract_value(shape, 0)) as loop:
                factor = _load(context, builder, vector, args[2], [loop.index])
                for entry, total in zip(entries, sums, strict=True):
                    index = [entry, loop.index] if transposed else [loop.index, entry]
                    weight = _load(context, builder, matrix, args[1], index)
                    builder.store(
                        _multiply_add(builder, weight, factor, builder.load(total)), total
                    )
            for entry, total in zip(entries, sums, strict=True):
                address = _address(context, builder, out, args[0], [entry])
                builder.store(builder.load(total), address, align=4)

        return types.void(out, matrix, vector, types.intp), emit

    return intrinsic(tile)
