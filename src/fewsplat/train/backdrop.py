"""Soft Gaussians behind and around what the photos show, so that a new view finds no holes or black borders."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.train.seed import FreeSpace, drawn_depth
from fewsplat.train.surfels import surfels
from fewsplat.train.table import Table
from fewsplat.train.tune import T


def _spread(values: Array, weight: Array) -> Array:
    """Fill where `weight` is 0, ever more blurred with distance from where it is not."""
    if min(weight.shape) <= 1:
        return np.broadcast_to(
            (values * weight[..., None]).sum((0, 1)) / max(weight.sum(), 1e-12), values.shape
        ).astype(np.float32)
    coarse_weight = cv2.pyrDown(weight)
    coarse = cv2.pyrDown(values * weight[..., None]) / np.maximum(coarse_weight, 1e-12)[..., None]
    filled = cv2.pyrUp(
        _spread(coarse.astype(np.float32), np.minimum(4 * coarse_weight, 1)), dstsize=weight.shape[::-1]
    )
    return values * weight[..., None] + filled * (1 - weight[..., None])


def backdrop(scene: Table, photos: Sequence[Photo], priors: Sequence[DepthPrior], log_gains: Array) -> Table:
    table, rasteriser = Table(), Rasteriser()
    free = FreeSpace([p.camera for p in photos], [p.depth for p in priors], -0.02)
    for photo, prior, gains in zip(photos, priors, log_gains, strict=True):
        side = max(prior.depth.shape)
        cell = side * T.cell / 512
        size = [max(2, round(n / cell)) for n in prior.depth.shape[::-1]]
        known = (prior.depth > 0).astype(np.float32)
        values = np.dstack(
            [photo.pixels * (np.exp(-gains) / 255).astype(np.float32), 1 / np.maximum(prior.depth, 1e-9)]
        )
        weight = cv2.resize(known, size, interpolation=cv2.INTER_AREA)
        values = (
            cv2.resize(values * known[..., None], size, interpolation=cv2.INTER_AREA)
            / np.maximum(weight, 1e-9)[..., None]
        )
        farthest = cv2.erode(
            np.where(weight > 0, values[..., 3], np.inf).astype(np.float32),
            np.ones((T.grow, T.grow), np.uint8),
        )
        weight *= values[..., 3] < 1.25 * farthest
        values[..., 3] = np.where(weight > 0, farthest, 0)
        margin = round(T.margin * max(size))
        values = _spread(np.pad(values, ((margin, margin), (margin, margin), (0, 0))), np.pad(weight, margin))
        small = photo.camera.resized(*size)
        camera = replace(
            small,
            width=size[0] + 2 * margin,
            height=size[1] + 2 * margin,
            cx=small.cx + margin,
            cy=small.cy + margin,
        )
        depth = T.push / np.maximum(values[..., 3], 1e-6)
        behind = drawn_depth(rasteriser, scene, camera.resized(4 * camera.width, 4 * camera.height))
        behind = (
            np.where(np.isfinite(behind), behind, 0)
            .reshape(camera.height, 4, camera.width, 4)
            .max(axis=(1, 3))
        )
        depth = np.maximum(depth, T.push * behind)
        wanted = np.isinf(drawn_depth(rasteriser, table, camera))
        pixels, depth = camera.pixel_centres()[wanted], depth[wanted]
        for _ in range(12):
            bad = free.holds(camera.unproject(pixels, depth))
            depth = np.where(bad, depth * 1.15, depth)
        rays = (camera.unproject(pixels, np.ones(len(pixels))) - camera.centre) @ camera.rotation.T
        normals = np.broadcast_to(np.float32([0, 0, -1]), rays.shape)
        rows = surfels(camera, pixels, np.full(len(pixels), 1.2), values[wanted][:, :3], depth, normals)
        rows["opacities"][:] = 4
        rows["scales"][:, 0] = rows["scales"][:, 1]
        table.append({name: v[~bad] for name, v in rows.items()})
    return table
