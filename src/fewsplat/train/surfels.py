"""Pixels with depth become flat Gaussians: one for a pixel in detail, one for a square where it is plain."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.rotations import facing
from fewsplat.kernels.memory import padded
from fewsplat.raster.harmonics import DC
from fewsplat.train.tune import T

_LEVELS = 4  # squares of 1, 2, 4 and 8 pixels


def surfels(
    camera: Camera, pixels: Array, sides: Array, colours: Array, depth: Array, normals: Array
) -> dict[str, Array]:
    """Table rows for discs that look like squares of `sides` pixels around `pixels`; normals in camera axes."""
    means = camera.unproject(pixels, depth)
    rays = (means - camera.centre).astype(np.float32)
    rays /= np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]
    normals = normals @ camera.rotation.astype(np.float32)
    cosine = np.abs(np.einsum("ij,ij->i", rays, normals))
    pixel = depth / camera.fx
    radius = np.log(T.sigma * sides * pixel)
    return {
        "means": means,
        "quats": facing(normals, rays),
        "scales": np.stack(
            [radius - np.log(np.maximum(cosine, 1 / T.stretch)), radius, radius + np.log(T.thin)], axis=1
        ),
        "opacities": np.full((len(means), 1), T.logit, np.float32),
        "base": (colours - 0.5) / DC,
        "pixel": pixel[:, None],
        "pace": pixel[:, None].copy(),
    }


def cover(
    camera: Camera, colours: Array, depth: Array, normals: Array, wanted: Array, flat: float
) -> tuple[dict[str, Array], Array]:
    """Rows that cover the `wanted` pixels, and for each row the flat index of a pixel that it stands for."""
    height, width = wanted.shape
    largest = 1 << _LEVELS - 1

    def pad(image: Array) -> Array:
        return cv2.copyMakeBorder(
            image,
            0,
            padded(height, largest) - height,
            0,
            padded(width, largest) - width,
            cv2.BORDER_REPLICATE,
        )

    def halve(image: Array) -> Array:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    whole = np.zeros((padded(height, largest), padded(width, largest)), bool)
    whole[:height, :width] = wanted
    colours, log_depth = pad(colours), pad(np.log(np.maximum(depth, 1e-9)))
    levels = [(whole, colours, log_depth)]
    squares = np.einsum("ijk,ijk->ij", colours, colours)
    depth_squares = log_depth.astype(np.float64) ** 2
    for level in range(1, _LEVELS):
        colours, log_depth, squares, depth_squares = map(halve, (colours, log_depth, squares, depth_squares))
        whole = whole[::2, ::2] & whole[::2, 1::2] & whole[1::2, ::2] & whole[1::2, 1::2]
        if level > T.minlevel:
            whole &= squares - np.einsum("ijk,ijk->ij", colours, colours) < 3 * (flat / 255 / level) ** 2
        whole &= depth_squares - log_depth.astype(np.float64) ** 2 < (2.0 * 2**level / camera.fx) ** 2
        levels.append((whole, colours, log_depth))

    parts = []
    for level, (whole, colours, log_depth) in enumerate(levels):
        y, x = np.nonzero(whole)
        if level + 1 < _LEVELS:
            alone = ~levels[level + 1][0][y >> 1, x >> 1]
            y, x = y[alone], x[alone]
        centres = (np.stack([x, y], axis=1) + 0.5) * 2**level
        parts.append((centres, np.full(len(x), 2**level, np.float32), colours[y, x], np.exp(log_depth[y, x])))
    centres, sides, colours, depths = map(np.concatenate, zip(*parts, strict=True))
    index = centres[:, 1].astype(int) * width + centres[:, 0].astype(int)
    return surfels(camera, centres, sides, colours, depths, normals.reshape(-1, 3)[index]), index
