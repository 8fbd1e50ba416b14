"""A Numba type for a vector of eight float32 lanes, so that each sum or product is one SIMD instruction.

A pass over the rows is bound by fetching the terms' weights, so eight fits in one pass cost little more than one.
The lanes never mix, and each adds in the same order on any processor. Numba does not vectorize such short loops.

The intrinsics can be called only from compiled code, without their first parameter. Each function here runs at compile
time: it receives the arguments' types, and returns a signature and a function that generates LLVM IR.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ontolore.learners.array_types import Float32Array

LANE_COUNT = 8

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_ZEROS = ir.Constant(_LLVM_VECTOR, [0.0] * LANE_COUNT)
_FLOATS_PER_CACHE_LINE = 16


class _LanesType(types.Type):
    """The Numba type of a vector."""


_LANES_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR))  # type: ignore[no-untyped-call]
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def allocate_lane_arrays(row_count: int, array_count: int) -> list[Float32Array]:
    """Allocate zeroed arrays that are interleaved in memory, so that the same row of all of them is fetched together.

    Args:
        row_count: The number of rows in each array.
        array_count: The number of arrays.

    Returns:
        Views, rows x lanes, of one buffer that is aligned to a cache line.
    """
    size = row_count * array_count * LANE_COUNT
    buffer = np.zeros(size + _FLOATS_PER_CACHE_LINE, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % _FLOATS_PER_CACHE_LINE
    return list(buffer[start : start + size].reshape(row_count, array_count, LANE_COUNT).swapaxes(0, 1))


@_intrinsic
def load_lanes(_typing_context: Any, array: Any, row: Any) -> Any:
    """Return `array[row]`, whose eight values must be contiguous."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, signature, arguments), align=4)

    return _LANES_TYPE(array, types.intp), generate_code


@_intrinsic
def store_lanes(_typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """Set `array[row]`, whose eight values must be contiguous, to `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_row_pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES_TYPE), generate_code


@_intrinsic
def broadcast_scalar(_typing_context: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = builder.insert_element(_LLVM_ZEROS, arguments[0], cgutils.int32_t(0))
        first_lane_mask = ir.Constant(ir.VectorType(cgutils.int32_t, LANE_COUNT), [0] * LANE_COUNT)
        return builder.shuffle_vector(vector, _LLVM_ZEROS, first_lane_mask)

    return _LANES_TYPE(types.float32), generate_code


@_intrinsic
def select_if_negative(_typing_context: Any, condition: Any, if_negative: Any, otherwise: Any) -> Any:
    """Return `np.where(condition < 0, if_negative, otherwise)`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_negative = builder.fcmp_ordered("<", arguments[0], _LLVM_ZEROS)
        return builder.select(is_negative, arguments[1], arguments[2])

    return _LANES_TYPE(_LANES_TYPE, _LANES_TYPE, _LANES_TYPE), generate_code


@_intrinsic
def has_nonzero_lane(_typing_context: Any, vector: Any) -> Any:
    """Return True if any lane of `vector` is not 0."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_nonzero = builder.fcmp_ordered("!=", arguments[0], _LLVM_ZEROS)
        bitmask = builder.bitcast(is_nonzero, ir.IntType(LANE_COUNT))
        return builder.icmp_unsigned("!=", bitmask, bitmask.type(0))

    return types.boolean(_LANES_TYPE), generate_code


def _emit_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Generate the address of `array[row]`, for a call whose first two arguments are the array and the row."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
    return cgutils.pointer_add(builder, array.data, offset, _LLVM_VECTOR.as_pointer())  # type: ignore[no-untyped-call]


def _overload_operator(python_operator: Callable[..., Any], instruction_name: str) -> None:
    """Compile a binary operator on two vectors to one LLVM instruction."""

    @_intrinsic
    def apply_instruction(_typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction_name)(*arguments)

        return _LANES_TYPE(_LANES_TYPE, _LANES_TYPE), generate_code

    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if left != _LANES_TYPE:
            return None
        return lambda left, right: apply_instruction(left, right)

    overload(python_operator)(select_implementation)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
