"""Spreading sixteen channels over a grid, through links of given conductance.

A step solves (1 + L) u = f along every row or every column, where L is the Laplacian of the links
(Min et al., "Fast global image smoothing"). Its cost does not depend on how far values travel.
"""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, total
from fewsplat.kernels.memory import load, pointer, store
from fewsplat.kernels.shuffles import transpose

STEPS = ((0, 1.0), (1, 1.0), (1, 0.25), (0, 0.25), (0, 0.0625), (1, 0.0625))
"""(0 along rows or 1 along columns, share of the conductance): coarse to fine, so that no streaks stay."""
_ABREAST = 8  # lines solved together, so that none waits for its own last division


def diffuse(planes: Array, links: Array, history: list[Array] | None = None) -> Array:
    """Spread (16, H, W) values. `links` (2, H, W) join each cell to the next one right, and down.

    H and W are multiples of 8. `history` receives what `diffuse_backward` needs.
    """
    values, scratch = _interleaved(planes), np.empty((3, links[0].size), np.float32)
    for axis, share in STEPS:
        _solve(values, links[axis], *_walk(links, axis), np.float32(share), scratch)
        if history is not None:
            history.append(values.copy())
    return _planar(values)


def diffuse_backward(d_result: Array, links: Array, history: list[Array]) -> tuple[Array, Array]:
    """The gradients of the planes and the links. Each step is symmetric, and so its own adjoint."""
    adjoint, scratch = _interleaved(d_result), np.empty((3, links[0].size), np.float32)
    d_links = np.zeros_like(links)
    for (axis, share), values in zip(STEPS[::-1], history[::-1], strict=True):
        _solve(adjoint, links[axis], *_walk(links, axis), np.float32(share), scratch)
        _link_gradient(adjoint, values, *_walk(links, axis), np.float32(share), d_links[axis])
    return _planar(adjoint), d_links


def _walk(links: Array, axis: int) -> tuple[int, int, int, int]:
    """The number of lines, the cells between lines, a line's length, and the cells between its members."""
    height, width = links.shape[1:]
    return (width, 1, height, width) if axis else (height, width, width, 1)


def _interleaved(planes: Array) -> Array:
    values = np.empty((*planes.shape[1:], LANES), np.float32)
    _transpose(np.ascontiguousarray(planes), values, True)
    return values


def _planar(values: Array) -> Array:
    planes = np.empty((LANES, *values.shape[:2]), np.float32)
    _transpose(planes, values, False)
    return planes


@kernel
def _transpose(planes: Array, values: Array, interleave: bool) -> None:
    area = planes.size // LANES
    for at in range(0, area, LANES):
        if interleave:
            transpose(pointer(planes, at), area, pointer(values, at * LANES), LANES)
        else:
            transpose(pointer(values, at * LANES), LANES, pointer(planes, at), area)


@kernel
def _solve(
    values: Array, links: Array, lines: int, gap: int, length: int, step: int, share: float, scratch: Array
) -> None:
    """Thomas's algorithm, arranged without subtraction: weights far from a measurement stay accurate."""
    area, link, one = links.size, pointer(links, 0), np.float32(1)
    excess, inverse, ratio = pointer(scratch, 0), pointer(scratch, area), pointer(scratch, 2 * area)
    for first in range(0, lines, _ABREAST):
        for i in range(length):
            for line in range(first, first + _ABREAST):
                at, own = line * gap + i * step, one
                if i:
                    own += ratio[at - step] * excess[at - step]
                    carried = load(values, (at - step) * LANES) * ratio[at - step]
                    store(values, at * LANES, load(values, at * LANES) + carried)
                onward = link[at] * share if i < length - 1 else np.float32(0)
                reciprocal = one / (own + onward)
                excess[at], inverse[at], ratio[at] = own, reciprocal, onward * reciprocal
        for i in range(length - 1, -1, -1):
            for line in range(first, first + _ABREAST):
                at = line * gap + i * step
                value = load(values, at * LANES) * inverse[at]
                if i < length - 1:
                    value += load(values, (at + step) * LANES) * ratio[at]
                store(values, at * LANES, value)


@kernel
def _link_gradient(
    adjoint: Array, values: Array, lines: int, gap: int, length: int, step: int, share: float, d_links: Array
) -> None:
    d_link = pointer(d_links, 0)
    for line in range(lines):
        for i in range(length - 1):
            at = line * gap + i * step
            here, there = at * LANES, (at + step) * LANES
            flow = (load(adjoint, here) - load(adjoint, there)) * (load(values, here) - load(values, there))
            d_link[at] -= share * total(flow)
