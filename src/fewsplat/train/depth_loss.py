"""Relative error of the expected depth, on verified pixels only; and alpha, on those that should be empty."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, maximum, total
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import TILE
from fewsplat.train.view import View

SOFTNESS = 0.01  # errors below this share of the depth are within stereo's noise, and pull gently
COVERED = 0.5  # the alpha from which a pixel's expected depth counts


@inline
def depth_error(blended: Lanes, alpha: Lanes, target: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The robust error, and its derivatives by the blended depth and by alpha."""
    inverse = 1.0 / (alpha * target)
    ratio = blended * inverse
    root = ((ratio - 1.0) * (ratio - 1.0) + SOFTNESS * SOFTNESS).sqrt()
    d_blended = (ratio - 1.0) / root * inverse
    return root - SOFTNESS, d_blended, -d_blended * ratio * target


@kernel
def _compare(queue: Array, image: Array, targets: Array, weight: float, d_image: Array, sums: Array) -> None:
    band, depths = TILE * targets.shape[1], (len(image) - 2) * targets.size
    alphas = depths + targets.size
    for job in jobs(queue):
        loss = spilt = floats(0.0)
        for i in range(job * band, (job + 1) * band, LANES):
            target, alpha = load(targets, i), load(image, alphas + i)
            counts = (target > 0.0) & (alpha > COVERED)
            error, d_blended, d_alpha = depth_error(load(image, depths + i), alpha, target)
            emptiness = maximum(-target, 0.0)
            loss, spilt = loss + counts * error, spilt + emptiness * alpha
            store(d_image, depths + i, counts * (weight * d_blended))
            store(d_image, alphas + i, load(d_image, alphas + i) + counts * (weight * d_alpha) + emptiness)
        sums[job] = weight * total(loss) + total(spilt)


def depth_loss(image: Array, view: View, weight: float, d_image: Array) -> float:
    """The weighted loss. It writes the depth plane's gradient, and adds to alpha's."""
    sums, weight = np.empty(len(view.depth) // TILE), weight / max(view.verified, 1)
    run(_compare, len(sums), image, view.depth, weight, d_image, sums)
    return float(sums.sum())
