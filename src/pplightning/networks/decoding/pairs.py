"""Pairs of bfloat16 numbers in the space of one float32, which some CPUs multiply twice as fast."""

# mypy: allow-untyped-decorators

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from pplightning.networks.kernels import Floats

# The instructions' operands, as integers: older versions of LLVM know no other form.
_HALVES, _PAIRS = ir.VectorType(ir.IntType(16), 32), ir.VectorType(ir.IntType(32), 16)


def native() -> bool:
    """Whether the CPU that Numba compiles for has the instructions."""
    return "+avx512bf16" in cpu_target.target_context.codegen().magic_tuple()[2]


_NATIVE = native()  # if not, nothing is ever paired, and the operations compile to nothing


def _instruction(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.x86.avx512bf16.{name}.512"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@intrinsic
def paired(typing: Any, first: Any, second: Any) -> Any:
    """The numbers in two vectors of lanes, in order, rounded to fit into one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _NATIVE:
            return args[0]
        rounded = _instruction(builder, "cvtne2ps2bf16", _HALVES, args[1], args[0])
        return builder.bitcast(rounded, args[0].type)

    return first(first, second), emit


@intrinsic
def dot(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a₀ b₀ + a₁ b₁ + c in each lane, for pairs a and b. The sum is in float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _NATIVE:
            return args[2]
        pairs = (builder.bitcast(value, _PAIRS) for value in args[:2])
        return _instruction(builder, "dpbf16ps", args[2].type, args[2], *pairs)

    return c(a, b, c), emit


def paired_rows(matrix: Floats) -> Floats:
    """Every two rows as one row of pairs: (rows, columns) → (rows / 2, columns)."""
    bits = torch.from_numpy(matrix).bfloat16().view(torch.uint16).numpy().astype(np.uint32)
    return (bits[0::2] | bits[1::2] << 16).view(np.float32)
