"""Sixteen SIMD lanes as numba types: one AVX-512 register, two of AVX2, four of NEON.

Float, integer and mask lanes take Python's operators, and a scalar operand is broadcast.
`mask * x` is x where the mask holds and exactly 0 elsewhere. One-argument maths is spelt as methods
(`x.sqrt()`), as in torch and Triton, so a formula that keeps to operators and methods runs on all three.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, overload_method, register_model, type_callable

LANES = 16
Lanes: TypeAlias = Any
"""In annotations: lanes inside a kernel, or a tensor where a formula is shared."""

INT = ir.IntType(32)
FLOATS, INTS, MASKS = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), INT, ir.IntType(1)))
_FAST = ("contract", "nsz")  # fused multiply-add, but no reordering: NaN and inf keep their meaning


class LaneType(types.Type):
    def __init__(self, name: str, vector: ir.VectorType, scalar: types.Type) -> None:
        super().__init__(name)
        self.vector, self.scalar = vector, scalar


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LaneType) -> None:
        super().__init__(manager, kind, kind.vector)


f32x16 = LaneType("f32x16", FLOATS, types.float32)
i32x16 = LaneType("i32x16", INTS, types.int32)
mask16 = LaneType("mask16", MASKS, types.boolean)


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def convert(context: Any, builder: Any, value: Any, source: Any, target: LaneType) -> Any:
    """Emit `value` as lanes of type `target`, broadcasting a scalar."""
    if source == target:
        return value
    if source == mask16:
        return builder.select(value, target.vector([1] * LANES), target.vector([0] * LANES))
    if isinstance(source, LaneType):
        return (builder.sitofp if target == f32x16 else builder.fptosi)(value, target.vector)
    scalar = context.cast(builder, value, source, target.scalar)
    first = builder.insert_element(target.vector(ir.Undefined), scalar, INT(0))
    return builder.shuffle_vector(first, first, INTS([0] * LANES))


def _common(*kinds: Any) -> LaneType:
    if any(kind == f32x16 or isinstance(kind, types.Float) for kind in kinds):
        return f32x16
    return i32x16 if any(kind == i32x16 or isinstance(kind, types.Integer) for kind in kinds) else mask16


def _binary(functions: tuple[Any, ...], emit: Callable[..., Any], result: LaneType | None = None) -> None:
    """Define `functions` on lanes; `emit(builder, is_float, x, y)` builds the instruction."""

    def typer(x: Any, y: Any) -> LaneType | None:
        has_lanes = isinstance(x, LaneType) or isinstance(y, LaneType)
        return (result or _common(x, y)) if has_lanes else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = f32x16 if result == f32x16 else _common(*signature.args)
        x, y = (convert(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        if operator.mul in functions and mask16 in signature.args:
            mask, other = (values[0], y) if signature.args[0] == mask16 else (values[1], x)
            return builder.select(mask, other, kind.vector([0] * LANES))
        return emit(builder, kind == f32x16, x, y)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for scalar in (LaneType, types.Number, types.Boolean):
            lower_builtin(function, LaneType, scalar)(lower)
            if scalar is not LaneType:
                lower_builtin(function, scalar, LaneType)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda b, real, x, y: getattr(b, f"f{name}")(x, y, flags=_FAST) if real else getattr(b, name)(x, y)


def _bitwise(name: str) -> Callable[..., Any]:
    return lambda b, _, x, y: getattr(b, name)(x, y)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda b, real, x, y: (b.fcmp_ordered if real else b.icmp_signed)(symbol, x, y)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda b, real, x, y: b.select(_comparison(symbol)(b, real, x, y), x, y)


def minimum(x: Lanes, y: Lanes) -> Lanes:
    """The smaller in each lane; `y` where either is NaN."""
    raise TypeError("lanes exist only inside kernels")


def maximum(x: Lanes, y: Lanes) -> Lanes:
    """The larger in each lane; `y` where either is NaN."""
    raise TypeError("lanes exist only inside kernels")


_binary((operator.add, operator.iadd), _arithmetic("add"))
_binary((operator.sub, operator.isub), _arithmetic("sub"))
_binary((operator.mul, operator.imul), _arithmetic("mul"))
_binary((operator.truediv, operator.itruediv), _arithmetic("div"), f32x16)
_binary((operator.and_, operator.iand), _bitwise("and_"))
_binary((operator.or_, operator.ior), _bitwise("or_"))
_binary((operator.xor,), _bitwise("xor"))
_binary((operator.lshift,), _bitwise("shl"))
_binary((operator.rshift,), _bitwise("lshr"))  # zeros come in from the left
_binary((minimum,), _extreme("<"))
_binary((maximum,), _extreme(">"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary((getattr(operator, _name),), _comparison(_symbol), mask16)

for _function in (operator.neg, operator.invert):
    type_callable(_function)(lambda _: lambda x: x if isinstance(x, LaneType) else None)


@lower_builtin(operator.neg, LaneType)
def _negate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    x = values[0]
    return builder.fneg(x) if signature.args[0] == f32x16 else builder.sub(INTS([0] * LANES), x)


@lower_builtin(operator.invert, LaneType)
def _invert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.not_(values[0])


def _unary(result: Any, emit: Callable[..., Any], operand: LaneType | None = None) -> Any:
    """An intrinsic of one argument, converted to `operand` first if that is given."""

    @intrinsic
    def function(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, convert(context, builder, values[0], x, operand) if operand else values[0])

        return result(x), generate

    return function


def _fold(builder: Any, x: Any) -> Any:
    for half in (8, 4, 2, 1):
        x = builder.fadd(x, builder.shuffle_vector(x, x, INTS([i ^ half for i in range(LANES)])))
    return builder.extract_element(x, INT(0))


floats = _unary(f32x16, lambda _, x: x, f32x16)
"""Float lanes from a scalar or from other lanes."""
ints = _unary(i32x16, lambda _, x: x, i32x16)
"""Integer lanes from a scalar or from other lanes, rounding towards zero. Clamp floats first."""
as_floats = _unary(f32x16, lambda b, x: b.bitcast(x, FLOATS))
"""The same bits, read as floats."""
as_ints = _unary(i32x16, lambda b, x: b.bitcast(x, INTS))
"""The same bits, read as integers."""
bits = _unary(types.int64, lambda b, x: b.zext(b.bitcast(x, ir.IntType(LANES)), ir.IntType(64)))
"""A mask as an integer: bit i is lane i."""
total = _unary(types.float32, _fold)
"""The sum of float lanes, in a fixed order."""


@intrinsic
def lane_index(_: Any) -> Any:
    """Integer lanes holding 0 to 15."""
    return i32x16(), lambda *_: INTS(list(range(LANES)))


@intrinsic
def where(_: Any, mask: Any, x: Any, y: Any) -> Any:
    """`x` in the lanes where `mask` holds, `y` in the others."""
    kind = _common(x, y)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen, other = (convert(context, builder, *pair, kind) for pair in ((values[1], x), (values[2], y)))
        return builder.select(values[0], chosen, other)

    return kind(mask, x, y), generate


def _llvm_method(name: str, instruction: str) -> None:
    function = _unary(f32x16, lambda b, x: call(b, f"llvm.{instruction}.v16f32", FLOATS, x), f32x16)
    overload_method(LaneType, name)(lambda x: lambda x: function(x))


def _method(function: Callable[[Lanes], Lanes]) -> None:
    overload_method(LaneType, function.__name__.lstrip("_"), strict=False)(lambda x: function)


_llvm_method("sqrt", "sqrt")
_llvm_method("abs", "fabs")
_llvm_method("floor", "floor")


@_method
def _exp2_unclamped(x: Lanes) -> Lanes:
    """2**x to a relative 3e-6, for x within +-125; anything at all beyond."""
    shifted = x + 12582912.0  # 1.5 * 2**23: the sum's last bits are x, rounded
    f = x - (shifted - 12582912.0)
    fraction = 1.0 + f * (0.69312420 + f * (0.24022099 + f * (0.05590643 + f * 0.00958285)))
    return as_floats(as_ints(fraction) + (as_ints(shifted) << 23))


@_method
def _exp2(x: Lanes) -> Lanes:
    return minimum(125.0, maximum(-125.0, x)).exp2_unclamped() + 0.0 * x  # the product keeps NaN


@_method
def _exp(x: Lanes) -> Lanes:
    return (x * 1.4426950408889634).exp2()


@_method
def _sigmoid(x: Lanes) -> Lanes:
    return 1.0 / (1.0 + (x * -1.4426950408889634).exp2())


@_method
def _log2(x: Lanes) -> Lanes:
    """For positive, normal x."""
    offset = as_ints(x) + (0x3F800000 - 0x3F3504F3)  # splits x at sqrt(1/2), so the mantissa is near 1
    mantissa = as_floats((offset & 0x007FFFFF) + 0x3F3504F3)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    u = t * t
    return ((offset >> 23) - 127) + t * (2.88539008 + u * (0.96179669 + u * (0.57707802 + u * 0.41219858)))
