"""Gaussians from depth: each surface once, from the photo that knows it best."""

from collections.abc import Sequence
from functools import partial
from itertools import product, starmap

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.runtime.kept import kept
from fewsplat.train.space import FreeSpace, is_cut_out
from fewsplat.train.surfels import Rows, cover, only
from fewsplat.train.table import Table

SAME = {VERIFIED: 0.02, PROPOSED: 0.1}  # a surface within this share of the depth is already there
MISSING = 0.2  # and during training, one further off than this is missing
CLEARANCE = 0.05  # of the depth, between free space and a verified surface
DOUBT = 3.0  # how much faster a Gaussian from proposed depth moves
_SPECK = np.ones((3, 3), np.uint8)


def drawn_depth(rasteriser: Rasteriser, table: Table, camera: Camera, covered: float = 0.6) -> Array:
    """The expected depth of the table's Gaussians; infinite where their alpha is under `covered`."""
    if not table.count:
        return np.full((camera.height, camera.width), np.inf, np.float32)
    splats = Splats(table["means"], table["quats"], table["scales"], table["opacities"], table["base"])
    depth, alpha = rasteriser.forward(splats, table.count, Frustum(camera))[-2:, : camera.height, : camera.width]
    return np.divide(depth, alpha, out=np.full_like(depth, np.inf), where=alpha > covered)


class Seeder:
    """Adds Gaussians for the surfaces that the photos know of and a table lacks.

    Proposed depth overrules nothing that stands in front of it, and stays out of free space.
    """

    same = SAME

    def __init__(self, photos: Sequence[Photo], priors: Sequence[DepthPrior], log_gains: Array) -> None:
        self._photos, self._priors, self._gains = photos, priors, np.exp(log_gains)
        self._free = FreeSpace([photo.camera for photo in photos], list(map(_clear_depth, photos, priors)))
        self._rasteriser = Rasteriser()

    def seed(self) -> Table:
        """Verified surfaces first, and the best-verified photo first, so that it is the doubtful copy that goes."""
        table, priors = Table(), self._priors
        ranked = sorted(range(len(priors)), key=lambda i: -np.count_nonzero(priors[i].trust == VERIFIED))

        def missing(trust: int, index: int) -> Rows:
            camera = self._photos[index].camera
            drawn = drawn_depth(self._rasteriser, table, camera)
            return self._rows(index, camera, trust, _lacking(priors[index], drawn, trust, self.same[trust]))

        for rows in kept(partial(starmap, missing), list(product((VERIFIED, PROPOSED), ranked))):
            table.append(rows)  # before the next job begins
        return table

    def densify(self, table: Table, index: int, camera: Camera) -> None:
        """Put back the surfaces of one photo that training has lost."""
        drawn = drawn_depth(self._rasteriser, table, camera, covered=0.3)
        for trust in (VERIFIED, PROPOSED):
            # Expected depth is wrong along every edge, where it blends two surfaces; thin lines are not holes.
            lacking = _lacking(self._priors[index], drawn, trust, MISSING).astype(np.uint8)
            table.append(self._rows(index, camera, trust, cv2.morphologyEx(lacking, cv2.MORPH_OPEN, _SPECK) > 0))

    def _rows(self, index: int, camera: Camera, trust: int, wanted: Array) -> Rows:
        prior, colours = (self._priors[index], self._photos[index].pixels * np.float32(1 / 255 / self._gains[index]))
        rows = cover(camera, colours, prior.depth, prior.normal, wanted)
        if trust == PROPOSED:
            rows = only(rows | {"pace": DOUBT * rows["pace"]}, ~self._free.holds(rows["means"]))
        return rows


def _lacking(prior: DepthPrior, drawn: Array, trust: int, tolerance: float) -> Array:
    excess = np.abs(drawn - prior.depth) if trust == VERIFIED else drawn - prior.depth
    return (prior.trust == trust) & (excess > tolerance * prior.depth)


def _clear_depth(photo: Photo, prior: DepthPrior) -> Array:
    depth = prior.depth * (prior.trust == VERIFIED) * np.float32(1 - CLEARANCE)
    if photo.mask is not None and is_cut_out(photo):
        depth[~photo.mask] = np.inf
    return cv2.erode(depth, _SPECK)
