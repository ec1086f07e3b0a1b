"""Moving lanes to and from memory.

`memory` is a C-contiguous float32 or int32 array of any shape, or a `stack`. Offsets count elements
from its start and nothing checks them: pad arrays so that sixteen elements can always be read.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.lanes import INT, INTS, LANES, MASKS, LaneType, call, convert, f32x16, i32x16

_ALIGNMENT = 64


def padded(count: int, multiple: int = LANES) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // multiple) * multiple


def zeros(shape: int | tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def _lanes_of(memory: Any) -> LaneType:
    if isinstance(memory, types.Array) and memory.layout != "C":
        raise TypeError("lanes need a C-contiguous array")
    return {types.float32: f32x16, types.int32: i32x16, types.uint32: i32x16}[memory.dtype]


def _start(context: Any, builder: Any, kind: Any, memory: Any) -> Any:
    return context.make_array(kind)(context, builder, memory).data if isinstance(kind, types.Array) else memory


def _address(context: Any, builder: Any, signature: Any, values: Any, element: Any) -> Any:
    start = _start(context, builder, signature.args[0], values[0])
    return builder.bitcast(builder.gep(start, [values[1]]), element.as_pointer())


@intrinsic
def load(_: Any, memory: Any, offset: Any) -> Any:
    """Sixteen consecutive elements."""
    kind = _lanes_of(memory)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, kind.vector), align=4)

    return kind(memory, types.intp), generate


@intrinsic
def store(_: Any, memory: Any, offset: Any, value: Any) -> Any:
    """Write lanes, or a scalar sixteen times."""
    kind = _lanes_of(memory)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = convert(context, builder, values[2], value, kind)
        builder.store(lanes, _address(context, builder, signature, values, kind.vector), align=4)

    return types.void(memory, types.intp, value), generate


@intrinsic
def pointer(_: Any, memory: Any, offset: Any) -> Any:
    """`memory` from `offset` on, as a bare pointer: flat indexing, and negative indices do not wrap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _address(context, builder, signature, values, context.get_data_type(memory.dtype))

    return types.CPointer(memory.dtype)(memory, types.intp), generate


@intrinsic
def gather(_: Any, memory: Any, offsets: Any) -> Any:
    """One element for each of the integer lanes `offsets`."""
    kind = _lanes_of(memory)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = builder.gep(_start(context, builder, memory, values[0]), [values[1]], source_etype=INT)
        pointers.type = ir.VectorType(INT.as_pointer(), LANES)  # llvmlite takes any index for a scalar
        everywhere = MASKS([1] * LANES)
        name = "llvm.masked.gather.v16i32.v16p0"
        return builder.bitcast(call(builder, name, INTS, pointers, INT(4), everywhere, INTS(None)), kind.vector)

    return kind(memory, i32x16), generate


@intrinsic
def prefetch(_: Any, memory: Any, offset: Any) -> Any:
    """Start fetching a cache line. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT(0), INT(3), INT(1))

    return types.void(memory, types.intp), generate


@intrinsic(prefer_literal=True)
def stack(_: Any, dtype: Any, count: Any) -> Any:
    """A pointer to `count` uninitialised elements on the thread's stack. `count` must be a constant.

    Keep a kernel's total under 256 kB: threads on macOS have twice that.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(dtype.instance_type)
        memory = cgutils.alloca_once(builder, element, size=count.literal_value)
        memory.align = _ALIGNMENT
        return memory

    return types.CPointer(dtype.instance_type)(dtype, count), generate
