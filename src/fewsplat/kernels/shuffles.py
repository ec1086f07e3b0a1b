"""Moving values between lanes. Rows are `stride` elements apart, from a pointer."""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from fewsplat.kernels.lanes import FLOATS, INTS, LANES, f32x16


def _row(builder: Any, start: Any, stride: Any, index: int) -> Any:
    return builder.bitcast(builder.gep(start, [builder.mul(stride, stride.type(index))]), FLOATS.as_pointer())


def _transposer(size: int) -> Any:
    """Transposes `size` vectors as a square of groups of lanes, by repeated perfect shuffles."""
    group = LANES // size
    zipped = [s * LANES + g * group + i for g in range(size) for s in (0, 1) for i in range(group)]

    @intrinsic
    def function(_: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            rows = [builder.load(_row(builder, values[0], values[1], i), align=4) for i in range(size)]
            for _ in range(size.bit_length() - 1):
                rows = [
                    builder.shuffle_vector(rows[i], rows[i + size // 2], INTS(half))
                    for i in range(size // 2)
                    for half in (zipped[:LANES], zipped[LANES:])
                ]
            for i, row in enumerate(rows):
                builder.store(row, _row(builder, values[2], values[3], i), align=4)

        return types.void(source, types.intp, target, types.intp), generate

    return function


transpose = _transposer(LANES)
"""(source, stride, target, stride): sixteen rows of sixteen become their columns."""
transpose_quads = _transposer(4)
"""(source, stride, target, stride): four 4x4 pixel blocks become four rows of sixteen pixels, or back."""


@intrinsic
def totals(_: Any, source: Any) -> Any:
    """Lane i is the sum of the i-th of sixteen consecutive vectors."""
    even, odd = (INTS(list(range(first, 2 * LANES, 2))) for first in (0, 1))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stride = context.get_constant(types.intp, LANES)
        rows = [builder.load(_row(builder, values[0], stride, i), align=4) for i in range(LANES)]
        while len(rows) > 1:
            rows = [
                builder.fadd(builder.shuffle_vector(x, y, even), builder.shuffle_vector(x, y, odd), flags=["nsz"])
                for x, y in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return f32x16(source), generate
