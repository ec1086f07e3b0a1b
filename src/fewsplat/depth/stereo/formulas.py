"""The plane warp and the matching cost, in operators and methods only, so that every device shares them.

A pixel (u, v) holds a plane (q, gu, gv): its inverse depth, and that value's change per pixel, which is
constant on a plane. Here the first pixel's centre is (0, 0). A `warp` is twelve numbers, a 3x4 matrix by
rows, that takes (u, v, 1, q) to homogeneous pixels of another view.
"""

from typing import Any

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes


@inline
def transfer(warp: Any, u: Lanes, v: Lanes, q: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The point's pixel in the other view, and its depth here over its depth there (negative behind)."""
    ratio = 1.0 / (warp[8] * u + warp[9] * v + warp[10] + warp[11] * q)
    x = (warp[0] * u + warp[1] * v + warp[2] + warp[3] * q) * ratio
    y = (warp[4] * u + warp[5] * v + warp[6] + warp[7] * q) * ratio
    return x, y, ratio


@inline
def parallax(warp: Any, x: Lanes, y: Lanes, ratio: Lanes) -> tuple[Lanes, Lanes]:
    """How far a transferred point moves per unit of inverse depth."""
    return (warp[3] - x * warp[11]) * ratio, (warp[7] - y * warp[11]) * ratio


@inline
def jacobian(warp: Any, x: Lanes, y: Lanes, ratio: Lanes, gu: Lanes, gv: Lanes) -> tuple[Lanes, ...]:
    """dx/du, dx/dv, dy/du and dy/dv of a plane's homography, at a transferred point."""
    xq, yq = parallax(warp, x, y, ratio)
    return (
        (warp[0] - x * warp[8]) * ratio + xq * gu,
        (warp[1] - x * warp[9]) * ratio + xq * gv,
        (warp[4] - y * warp[8]) * ratio + yq * gu,
        (warp[5] - y * warp[9]) * ratio + yq * gv,
    )


@inline
def plane_from(warp: Any, u: Lanes, v: Lanes, x: Lanes, y: Lanes, plane: Any) -> tuple[Lanes, Lanes, Lanes]:
    """The plane that the other view holds at (x, y), as pixel (u, v) of this view would hold it."""
    q, gx, gy = plane
    origin = q - gx * x - gy * y
    scale = 1.0 / (1.0 - gx * warp[3] - gy * warp[7] - origin * warp[11])
    gu = (gx * warp[0] + gy * warp[4] + origin * warp[8]) * scale
    gv = (gx * warp[1] + gy * warp[5] + origin * warp[9]) * scale
    return (gx * warp[2] + gy * warp[6] + origin * warp[10]) * scale + gu * u + gv * v, gu, gv


@inline
def bilinear(a: Lanes, b: Lanes, c: Lanes, d: Lanes, right: Lanes, down: Lanes) -> Lanes:
    """Between the corners `a b` and, below them, `c d`."""
    top = a + (b - a) * right
    return top + (c + (d - c) * right - top) * down


@inline
def correlation_cost(covariance: Lanes, variance: Lanes, other_variance: Lanes, noise: Lanes) -> Lanes:
    """1 - NCC, in 0 to 2. Windows flatter than the variance `noise` match each other and nothing else."""
    return 1.0 - (covariance + noise) / ((variance + noise) * (other_variance + noise)).sqrt()
