"""For every cell, a least-squares fit to the measurements that reach it.

Inverse depth q is fitted as a linear function of three guides. With x and y among them that is a plane.
The sixteen sums that a fit needs fill one SIMD vector, and `diffuse` spreads them all at once.
The two formulas run on lanes here and on tensors in training.
"""

import numpy as np

from fewsplat.depth.completion.diffusion import diffuse
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.vectors import Vector, cross, dot


@inline
def sums(w: Lanes, q: Lanes, guides: Vector) -> tuple[Lanes, ...]:
    """What a measurement of weight `w` adds to a fit."""
    a, b, c = guides
    wa, wb, wc, wq = w * a, w * b, w * c, w * q
    return (w, wa, wb, wc, wa * a, wa * b, wa * c, wb * b, wb * c, wc * c, wq, wq * a, wq * b, wq * c, wq * q, w / q)


@inline
def solve(s: tuple[Lanes, ...], guides: Vector, ridge: Vector, slope: float) -> tuple[Lanes, ...]:
    """The fitted q at `guides`, the mean depth, the variance of q that is left, and the weight.

    `ridge` pulls the first two coefficients towards 0, and the third towards `slope`.
    """
    k = 1.0 / s[0]
    a, b, c, q = s[1] * k, s[2] * k, s[3] * k, s[10] * k
    ab, ac, bc = s[5] * k - a * b, s[6] * k - a * c, s[8] * k - b * c
    first = s[4] * k - a * a + ridge[0], ab, ac
    second = ab, s[7] * k - b * b + ridge[1], bc
    third = ac, bc, s[9] * k - c * c + ridge[2]
    target = s[11] * k - q * a, s[12] * k - q * b, s[13] * k - q * c + ridge[2] * slope
    minors = cross(second, third), cross(third, first), cross(first, second)
    scale = 1.0 / dot(first, minors[0])
    fit = dot(minors[0], target) * scale, dot(minors[1], target) * scale, dot(minors[2], target) * scale
    left = s[14] * k - q * q - dot(fit, target) + ridge[2] * (slope * slope)
    return q + dot(fit, (guides[0] - a, guides[1] - b, guides[2] - c)), s[15] * k, left, s[0]


def regress(weight: Array, q: Array, sampled: Array, guides: Array, ridge: Array, links: Array, slope: float) -> Array:
    """`solve`'s four maps, (4, H, W).

    `weight` and `q` are (H, W). `sampled` holds the guides at each cell's measurements, and `guides` at its
    centre; they and `ridge` are (3, H, W). All are float32.
    """
    weight, q, sampled, guides, ridge, links = map(np.ascontiguousarray, (weight, q, sampled, guides, ridge, links))
    planes, result = np.empty((LANES, *q.shape), np.float32), np.empty((4, *q.shape), np.float32)
    _sum(weight, q, sampled, planes)
    _solve(diffuse(planes, links), guides, ridge, np.float32(slope), result)
    return result


@inline
def _three(planes: Array, at: int, area: int) -> Vector:
    return load(planes, at), load(planes, at + area), load(planes, at + 2 * area)


@inline
def _four(planes: Array, at: int, area: int) -> tuple[Lanes, ...]:
    return (*_three(planes, at, area), load(planes, at + 3 * area))


@kernel
def _sum(weight: Array, q: Array, sampled: Array, planes: Array) -> None:
    for at in range(0, q.size, LANES):
        values = sums(load(weight, at), load(q, at), _three(sampled, at, q.size))
        for i in range(LANES):
            store(planes, i * q.size + at, values[i])


@kernel
def _solve(planes: Array, guides: Array, ridge: Array, slope: float, result: Array) -> None:
    area = planes.size // LANES
    for at in range(0, area, LANES):
        spread = _four(planes, at, area) + _four(planes, at + 4 * area, area)
        whole = spread + _four(planes, at + 8 * area, area) + _four(planes, at + 12 * area, area)
        values = solve(whole, _three(guides, at, area), _three(ridge, at, area), slope)
        for i in range(4):
            store(result, i * area + at, values[i])
