"""Depth maps to one surface: signed distances on the voxels near it, then surface nets.

Only voxels beside a surface exist, as sorted integer keys, and they grow away from the scene's middle.
Memory therefore follows the surface's area in pixels, however deep the scene is.
"""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded

_PIXELS = 2.0  # a voxel's side, at a typical depth
_BAND = 8.0  # voxels along a ray within which a depth speaks of the same surface
_SHIFTS = np.array([40, 20, 0])  # of a voxel's x, y and z in its key
_SIDE, _STRIDES = 1 << 20, 1 << _SHIFTS
_BLOCK = 1 << 15  # voxels that are fused together, within the processor's cache


def mesh(photos: Sequence[Photo], priors: Sequence[DepthPrior], unit: float) -> tuple[Array, Array, Array]:
    """(N, 3) vertices and uint8 colours, and (F, 3) triangles that are anticlockwise from outside."""
    pairs = list(zip(photos, priors, strict=True))
    middle = np.mean([p.camera.centre + unit * p.camera.rotation[2] for p in photos], axis=0)
    radius = max(unit, *(float(np.linalg.norm(p.camera.centre - middle)) for p in photos))
    voxel = _PIXELS * unit / float(np.median([p.camera.fx for p in photos]))

    def to_grid(points: Array) -> Array:
        far = _beyond(points - middle, radius)
        return (points - middle) * (1 + np.log(far)) / far / voxel + _SIDE / 2

    def to_world(cells: Array) -> Array:
        offsets = (cells - _SIDE / 2) * voxel
        far = _beyond(offsets, radius)
        return middle + offsets * np.exp(far - 1) / far

    def touched(photo: Photo, prior: DepthPrior) -> Array:
        known = prior.depth > 0
        cells = to_grid(photo.camera.unproject(photo.camera.pixel_centres()[known], prior.depth[known]))
        return _distinct(cells.clip(2, _SIDE - 3).astype(np.int64) @ _STRIDES)

    keys = _distinct(np.concatenate(list(threaded(touched, photos, priors))))
    for stride in _STRIDES:
        keys = _distinct(keys + stride * np.arange(-1, 3)[:, None])

    def fused(keys: Array) -> tuple[Array, Array]:
        """The voxels that some photo speaks of, and (N, 4) their signed distances and colours."""
        corners = to_world(_cells(keys))
        band = _BAND * voxel * _beyond(corners - middle, radius)[:, 0]
        sums = np.zeros((len(keys), 5), np.float32)  # weight, and weighted distance and colour
        for photo, prior in pairs:
            inside, at, z = sightings(photo.camera, corners)
            depth = prior.depth[at]
            near = np.flatnonzero((np.abs(depth - z) < band[inside]) & (depth > 0))
            inside, at, z = inside[near], (at[0][near], at[1][near]), z[near]
            ahead = (depth[near] - z) / band[inside]
            # Surfaces seen from near and square on count most, and a depth fades out towards the band's edge.
            weights = (np.abs(prior.normal[*at, 2]) + 0.1) * (1 - np.abs(ahead)) * (unit / z) ** 2
            sums[inside] += weights[:, None] * np.column_stack([np.ones(len(z)), ahead, photo.pixels[at]])
        seen = sums[:, 0] > 0
        return keys[seen], sums[seen, 1:] / sums[seen, :1]

    blocks = np.array_split(keys, len(keys) // _BLOCK + 1)
    keys, values = map(np.concatenate, zip(*track(threaded(fused, blocks), "Fusing depth", len(blocks)), strict=True))
    vertices, triangles = _surface_nets(keys, values[:, 0], values[:, 1:])
    return to_world(vertices[:, :3]), np.rint(vertices[:, 3:]).astype(np.uint8), triangles


def _beyond(offsets: Array, radius: float) -> Array:
    """(N, 1) lengths in radii, and at least 1."""
    return np.maximum(np.sqrt(np.einsum("nc,nc->n", offsets, offsets))[:, None] / radius, 1)


def _cells(keys: Array) -> Array:
    return (keys[:, None] >> _SHIFTS) & (_SIDE - 1)


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys, axis=None, kind="stable")  # quick on runs that are already sorted
    return keys[np.append(True, keys[1:] != keys[:-1])] if len(keys) else keys


def _surface_nets(keys: Array, distances: Array, colours: Array) -> tuple[Array, Array]:
    """Each voxel edge that the surface crosses gives a quad; a voxel's vertex and colour are its crossings' mean."""
    crossings, quads = [], []
    for axis in range(3):
        along, u, v = np.roll(_STRIDES, -axis)
        ends = np.searchsorted(keys, keys + along).clip(max=len(keys) - 1)
        starts = np.flatnonzero((keys[ends] == keys + along) & ((distances > 0) != (distances[ends] > 0)))
        ends = ends[starts]
        share = (distances[starts] / (distances[starts] - distances[ends]))[:, None]
        places = _cells(keys[starts]) + share * np.eye(3)[axis]
        crossings.append(np.hstack([places, colours[starts] * (1 - share) + colours[ends] * share]))
        around = keys[starts, None] - np.array([0, u, u + v, v])
        quads.append(np.where(distances[ends, None] > 0, around, around[:, ::-1]))
    corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)[1]
    sums = [np.bincount(corners, column.repeat(4)) for column in np.concatenate(crossings).T]
    vertices = np.stack(sums, axis=1) / np.bincount(corners)[:, None]
    return vertices, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
