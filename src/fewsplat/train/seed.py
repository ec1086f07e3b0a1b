"""The first Gaussians, from depth: each surface once, from the photo that knows it best."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.train.surfels import cover
from fewsplat.train.table import Table
from fewsplat.train.tune import T


def drawn_depth(rasteriser: Rasteriser, table: Table, camera: Camera) -> Array:
    """The expected depth of the table's Gaussians; infinite where they are mostly clear."""
    if not table.count:
        return np.full((camera.height, camera.width), np.inf, np.float32)
    splats = Splats(table["means"], table["quats"], table["scales"], table["opacities"], table["base"])
    depth, alpha = rasteriser.forward(splats, table.count, Frustum(camera))[
        -2:, : camera.height, : camera.width
    ]
    return np.divide(depth, alpha, out=np.full_like(depth, np.inf), where=alpha > 0.7)


class FreeSpace:
    """The space between each camera and the surfaces that it has verified."""

    def __init__(self, cameras: Sequence[Camera], depths: Sequence[Array], margin: float) -> None:
        self._views = [
            (c, cv2.erode(d, np.ones((3, 3), np.uint8)) * (1 - margin))
            for c, d in zip(cameras, depths, strict=True)
        ]

    def holds(self, points: Array) -> Array:
        inside = np.zeros(len(points), bool)
        for camera, limit in self._views:
            pixels, depth = camera.project(points)
            x, y = pixels.T
            shown = np.flatnonzero(
                (depth > 0) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
            )
            inside[shown] |= depth[shown] < limit[y[shown].astype(int), x[shown].astype(int)]
        return inside


class Seeder:
    """Adds Gaussians for the surfaces that photos know of and a table lacks."""

    def __init__(self, photos: Sequence[Photo], priors: Sequence[DepthPrior], log_gains: Array) -> None:
        self._photos, self._priors, self._gains = photos, priors, np.exp(log_gains)
        verified = [prior.depth * (prior.trust == VERIFIED) for prior in priors]
        self._free = FreeSpace([photo.camera for photo in photos], verified, T.carve)
        self._ranked = sorted(range(len(photos)), key=lambda i: -np.count_nonzero(verified[i]))
        self._rasteriser = Rasteriser()

    def seed(self) -> Table:
        """Verified surfaces first, and the best-verified photo first, so that what is redundant is what is doubtful."""
        table = Table()
        for trust in (VERIFIED, PROPOSED):
            for index in self._ranked:
                self.add(
                    table, index, self._photos[index].camera, {trust: T.same if trust == VERIFIED else T.prop}
                )
        return table

    def add(self, table: Table, index: int, camera: Camera, tolerances: dict[int, float]) -> None:
        """Cover a photo's pixels of each trust whose drawn depth is off by more than that share.

        Proposed depth overrules nothing that stands in front of it, and stays out of free space.
        """
        prior, drawn = self._priors[index], drawn_depth(self._rasteriser, table, camera)
        colours = self._photos[index].pixels * (1 / 255 / self._gains[index]).astype(np.float32)
        for trust, tolerance in tolerances.items():
            excess = np.abs(drawn - prior.depth) if trust == VERIFIED else drawn - prior.depth
            wanted = (prior.trust == trust) & (excess > tolerance * prior.depth)
            rows, _ = cover(camera, colours, prior.depth, prior.normal, wanted, T.flat)
            if trust == PROPOSED:
                rows["pace"] *= T.pace
                keep = ~self._free.holds(rows["means"])
                rows = {name: values[keep] for name, values in rows.items()}
            table.append(rows)


def log_gains(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> Array:
    """(V, 3) exposure of each photo against the mean, from the colours of verified points that two photos see."""
    count = len(photos)
    normal, sums = 1e-3 * np.eye(count), np.zeros((count, 3))
    for i, (photo, prior) in enumerate(zip(photos, priors, strict=True)):
        y, x = np.nonzero(prior.trust[::8, ::8] == VERIFIED)
        y, x = 8 * y, 8 * x
        points = photo.camera.unproject(np.stack([x, y], axis=1) + 0.5, prior.depth[y, x])
        nearest = np.argsort([np.linalg.norm(other.camera.centre - photo.camera.centre) for other in photos])
        for j in nearest[nearest != i][:4]:
            pixels, depth = photos[j].camera.project(points)
            u, v = np.clip(pixels, 0, np.array(priors[j].depth.shape[::-1]) - 1).astype(int).T
            same = (np.abs(priors[j].depth[v, u] - depth) < 0.01 * depth) & (
                np.abs(pixels - np.stack([u, v], 1)) < 1
            ).all(1)
            if same.sum() >= 20:
                ratios = np.log((photo.pixels[y, x][same] + 1.0) / (photos[j].pixels[v, u][same] + 1.0))
                difference = np.eye(count)[i] - np.eye(count)[j]
                normal += same.sum() * np.outer(difference, difference)
                sums += same.sum() * np.outer(difference, np.median(ratios, axis=0))
    return np.linalg.solve(normal, sums)


def morton_order(means: Array) -> Array:
    """An order in which Gaussians that are close in space are close in memory."""
    contracted = means / (1 + np.abs(means).max(axis=1, keepdims=True))
    cells = ((contracted + 1) * 511.5).astype(np.int32)
    spread = sum((np.arange(1024) >> bit & 1) << 3 * bit for bit in range(10))
    return np.argsort((spread[cells] << np.arange(3)).sum(axis=1) << 32 | np.arange(len(means)))
