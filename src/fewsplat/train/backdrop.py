"""Soft Gaussians behind and around what the photos show, so that a new view finds no holes or black borders.

They are a guess, made after training: each photo's blurred colours, continued past its edges, and placed
behind everything that any photo sees. A cut-out object gets none.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.train.seed import drawn_depth
from fewsplat.train.space import FreeSpace, is_cut_out
from fewsplat.train.surfels import only, surfels
from fewsplat.train.table import Table

CELLS = 48  # Gaussians along a photo's long side
MARGIN = 0.7  # how far they go on past each edge, in long sides
BEHIND = 1.15  # their depth over the surface's
SCREEN = 3  # cells in a side of one Gaussian of the screen
_PUSH, _PUSHES = 1.12, 16


def backdrop(photos: Sequence[Photo], priors: Sequence[DepthPrior], log_gains: Array) -> Table:
    """A sheet that follows the far surfaces, and a coarse screen behind it for the gaps where the sheet steps."""
    sheet, screen, rasteriser = Table(), Table(), Rasteriser()
    triples = zip(photos, priors, np.exp(log_gains), strict=True)
    layers = [_layer(*triple) for triple in triples if triple[1].depth.any() and not is_cut_out(triple[0])]
    # Gaussians are sorted by their centres, so a centre must be behind all that its footprint overlaps. That
    # holds past a photo's edges too: one that stood near a camera, just out of view, would hang into the picture.
    limits = [cv2.dilate(limit, np.ones((3, 3), np.uint8)) for *_, limit in layers]
    free = FreeSpace([camera for camera, *_ in layers], limits)

    def extend(table: Table, camera: Camera, colours: Array, depth: Array) -> None:
        wanted = np.isinf(drawn_depth(rasteriser, table, camera, 0.9))
        centres, depth, exposed = camera.pixel_centres()[wanted], depth[wanted], np.arange(wanted.sum())
        for _ in range(_PUSHES):
            exposed = exposed[free.holds(camera.unproject(centres[exposed], depth[exposed]))]
            depth[exposed] *= _PUSH
        facing = np.broadcast_to(np.array([0, 0, -1], np.float32), (len(centres), 3))
        rows = surfels(camera, centres, np.full(len(centres), 1.4), colours[wanted], depth, facing)
        rows["opacities"][:], rows["scales"][:, 0] = 4, rows["scales"][:, 1]
        table.append(only(rows, np.delete(np.arange(len(centres)), exposed)))

    farthest = 1.5 * max((float(limit.max()) for limit in limits), default=0)
    for camera, colours, depth, _ in layers:
        extend(sheet, camera, colours, BEHIND * depth)
        coarse = cv2.resize(colours, (camera.width // SCREEN, camera.height // SCREEN), interpolation=cv2.INTER_AREA)
        extend(screen, camera.resized(*coarse.shape[1::-1]), coarse, np.full(coarse.shape[:2], farthest))
    if screen.count:
        sheet.append(screen.all_rows())
    return sheet


def _layer(photo: Photo, prior: DepthPrior, gain: Array) -> tuple[Camera, Array, Array, Array]:
    """A coarse, wider camera; the colour and depth of the far surfaces in it; and the depth to stay behind."""
    shrink = max(prior.depth.shape) / CELLS
    size, reach = [max(2, round(side / shrink)) for side in prior.depth.shape[::-1]], int(shrink) | 1
    known = (prior.depth > 0).astype(np.float32)
    weight = cv2.resize(known, size, interpolation=cv2.INTER_AREA)
    colours = cv2.resize(photo.pixels * known[..., None], size, interpolation=cv2.INTER_AREA)
    colours = colours / (np.maximum(weight, 1e-9)[..., None] * (255 * gain).astype(np.float32))
    mean = cv2.resize(prior.depth, size, interpolation=cv2.INTER_AREA) / np.maximum(weight, 1e-9)
    depth = cv2.resize(
        cv2.dilate(prior.depth, np.ones((reach, reach), np.uint8)), size, interpolation=cv2.INTER_NEAREST_EXACT
    )
    # Cells just in front of a deeper surface are left out: what they hide looks like that surface.
    weight *= (1.25 * mean > cv2.dilate(mean, np.ones((3, 3), np.uint8))) & (depth > 0)
    margin, small = round(MARGIN * CELLS), photo.camera.resized(*size)
    values = np.pad(np.dstack([colours, 1 / np.maximum(depth, 1e-9)]), ((margin, margin), (margin, margin), (0, 0)))
    values = _spread(values, np.pad(weight, margin))
    camera = replace(small, width=values.shape[1], height=len(values), cx=small.cx + margin, cy=small.cy + margin)
    far = 1 / np.maximum(values[..., 3], 1e-6)
    return camera, values[..., :3], far, np.maximum(np.pad(depth, margin), far)


def _spread(values: Array, weight: Array) -> Array:
    """Fill where `weight` is 0, ever more blurred with distance from where it is not."""
    weighted = values * weight[..., None]
    if min(weight.shape) == 1:
        return np.ones_like(values) * weighted.sum(axis=(0, 1)) / np.maximum(weight.sum(), 1e-20)
    coarse_weight = cv2.pyrDown(weight)
    coarse = _spread(
        cv2.pyrDown(weighted) / np.maximum(coarse_weight, 1e-20)[..., None], np.minimum(4 * coarse_weight, 1)
    )
    return weighted + cv2.pyrUp(coarse, dstsize=weight.shape[::-1]) * (1 - weight[..., None])
