"""The blend's operations whose quickest form on a card is one that Triton's interpreter cannot run.

Each has a plain form too, which says what it does.
"""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import INTERPRETED, Block, Constant

LEAST_EXPONENT = -126


def flushed_exp2(x: Block) -> Block:
    """Zero below `LEAST_EXPONENT`."""
    if INTERPRETED:
        power = tl.where(x < LEAST_EXPONENT, 0.0, tl.exp2(x))
    else:
        power = tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    return power


def reciprocal(x: Block) -> Block:
    """Of a number near 1, which needs none of a division's scaling."""
    if INTERPRETED:
        inverse = 1.0 / x
    else:
        inverse = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)
    return inverse


def shelf(values: Constant) -> Block:
    """The address of shared memory for that many floats, for `spread`."""
    if INTERPRETED:
        address = 0
    else:
        text: Constant = f"{{ .shared .align 16 .f32 shelf[{values}]; mov.u32 $0, shelf; }}"
        address = tl.inline_asm_elementwise(text, "=r", [], tl.int32, False, 1)
    return address


def spread(parts: tuple[Block, ...], width: Constant, memory: Block) -> Any:
    """Each (N,) part, of a multiple of four, as an (N, width) block. A program of one warp may call this.

    Triton would hand every value to every thread at once, which takes all their registers. From a `shelf`, a thread
    reads four values with one instruction, when it needs them.
    """
    blocks: Any = ()
    if INTERPRETED:
        for k in tl.static_range(len(parts)):
            blocks += (parts[k][:, None],)
    else:
        rows = tl.arange(0, parts[0].shape[0]) * 16
        step: Constant = parts[0].shape[0] * 4
        for k in tl.static_range(0, len(parts), 4):
            put = memory + k * step + rows, parts[k], parts[k + 1], parts[k + 2], parts[k + 3]
            tl.inline_asm_elementwise(
                "st.shared.v4.f32 [$1], {$2, $3, $4, $5};", "=r,r,f,f,f,f", put, tl.int32, False, 1
            )
        ready = tl.inline_asm_elementwise("bar.warp.sync -1; mov.u32 $0, $1;", "=r,r", [memory], tl.int32, False, 1)
        for k in tl.static_range(0, len(parts), 4):
            at = ready + k * step + rows[:, None] + tl.full((1, width), 0, tl.int32)
            four = tl.inline_asm_elementwise(
                "ld.shared.v4.f32 {$0, $1, $2, $3}, [$4];", "=f,=f,=f,=f,r", [at], (tl.float32,) * 4, True, 1
            )
            blocks += (four[0], four[1], four[2], four[3])
    return blocks


def _extended(_: Block, product: Block, next_before: Block, next_product: Block) -> tuple[Block, Block]:
    return product * next_before, product * next_product


def running_products(start: Block, factors: Block) -> tuple[Block, Block]:
    """Down each column, from `start`: the product before each factor, and after it."""
    first = tl.where(tl.arange(0, factors.shape[0])[:, None] == 0, start[None, :], 1.0)
    if INTERPRETED:
        after = tl.cumprod(first * factors, 0)
        before = after / factors
    else:
        before, after = tl.associative_scan((first, first * factors), 0, _extended)
    return before, after
