"""Pixels with depth become flat Gaussians: one for each pixel of detail, one for a whole square where it is plain."""

from typing import TypeAlias

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.rotations import facing
from fewsplat.kernels.memory import padded
from fewsplat.raster.harmonics import DC

Rows: TypeAlias = dict[str, Array]
"""New Gaussians: (N, width) values for each column of a table."""

SIGMA = 0.5  # of a square's side. Wider discs overlap, and the nearer one then shifts the texture
THICKNESS = 0.25  # of a disc's width
MAX_STRETCH = 3.0  # of a disc seen at a slant
MAX_GROWTH = 4.0  # unchecked, a hidden disc swells to stop the last light, and may then slip in front
OPACITY_LOGIT = 0.5
PLAIN = 9 / 255  # the spread of colour within which 2x2 pixels are one Gaussian
_LEVELS = 4  # squares of 1, 2, 4 and 8 pixels


def surfels(camera: Camera, centres: Array, sides: Array, colours: Array, depth: Array, normals: Array) -> Rows:
    """Discs that look like squares of `sides` pixels around `centres`. Normals are in camera axes."""
    means = camera.unproject(centres, depth)
    rays = (means - camera.centre).astype(np.float32)
    rays /= np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]
    normals = normals @ camera.rotation.astype(np.float32)
    stretch = 1 / np.maximum(np.abs(np.einsum("ij,ij->i", rays, normals)), 1 / MAX_STRETCH)
    pixel = depth / camera.fx
    radius = SIGMA * sides * pixel
    return {
        "means": means,
        "quats": facing(normals, rays),
        "scales": np.log(np.stack([radius * stretch, radius, radius * THICKNESS], axis=1)),
        "largest": np.log(MAX_GROWTH * radius * stretch)[:, None],
        "opacities": np.full((len(means), 1), OPACITY_LOGIT, np.float32),
        "base": (colours - 0.5) / DC,
        "pixel": pixel[:, None],  # the width in the world of the pixel that it came from
        "pace": pixel[:, None].copy(),  # the unit of its position's steps
    }


def cover(camera: Camera, colours: Array, depth: Array, normals: Array, wanted: Array) -> Rows:
    """Discs over the `wanted` pixels of a picture whose colours are float32 in 0 to 1."""
    bottom, right = (padded(side, 1 << _LEVELS - 1) - side for side in wanted.shape)
    whole = np.pad(wanted, ((0, bottom), (0, right)))
    # Colour and log depth, and their squares: averaging them gives each square's mean and variance.
    values = cv2.merge([colours, np.log(np.maximum(depth, 1e-9))])
    values = cv2.copyMakeBorder(values, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    levels, squares = [(whole, values)], cv2.multiply(values, values)
    for level in range(1, _LEVELS):
        values, squares = (cv2.resize(v, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for v in (values, squares))
        red, green, blue, relief = (squares - values * values).transpose(2, 0, 1)
        whole = whole[::2, ::2] & whole[::2, 1::2] & whole[1::2, ::2] & whole[1::2, 1::2]
        whole &= (red + green + blue < 3 * (PLAIN / level) ** 2) & (relief < (2 * 2**level / camera.fx) ** 2)
        levels.append((whole, values))

    parts = []
    for level, (whole, values) in enumerate(levels):
        y, x = np.nonzero(whole)
        if level + 1 < _LEVELS:
            alone = ~levels[level + 1][0][y >> 1, x >> 1]
            y, x = y[alone], x[alone]
        parts.append(((np.stack([x, y], axis=1) + 0.5) * 2**level, np.full(len(x), 2**level), values[y, x]))
    centres, sides, values = map(np.concatenate, zip(*parts, strict=True))
    x, y = centres.astype(int).T
    return surfels(camera, centres, sides, values[:, :3], np.exp(values[:, 3]), normals[y, x])


def only(rows: Rows, keep: Array) -> Rows:
    return {name: values[keep] for name, values in rows.items()}
