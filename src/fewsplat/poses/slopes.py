"""The derivatives of a sighting's error."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.poses.model import LOG_FOCAL, RADIAL
from fewsplat.poses.tracks import Sight, apply

WIDTH, LENS = 10, 6
"""A photo's parameters: its turn about the world's axes, its centre's move, and from `LENS` on, its lens."""


def slopes(sight: Sight, nearness: Array) -> Array:
    """(22, 2, M): the whitened error's derivatives by source, target and inverse depth, then the error."""
    plane, z, error = sight.project(nearness)
    whitening = sight.tracks.whitening
    by_plane, by_lens = _lens_slopes(sight.lenses, plane)
    by_world = (sight.rotations[:2] - plane[:, None] * sight.rotations[2]) / z
    by_world = _product(_product(whitening, by_plane), by_world)
    # The anchor's pixel is fixed, so a change of its lens moves its ray the opposite way.
    ((a, b), (c, d)), source_by_lens = _lens_slopes(sight.source_lenses, sight.plane)
    plane_by_lens = _product(np.array([[-d, b], [c, -a]]) / np.maximum(a * d - b * c, 1e-9), source_by_lens)
    by_centre, to_target = nearness * by_world, sight.rays + nearness * sight.baselines
    parts = (
        np.cross(sight.rays[None], by_world, axis=1),
        by_centre,
        _product(_product(by_world, sight.source_rotations[:2].swapaxes(0, 1)), plane_by_lens),
        np.cross(by_world, to_target[None], axis=1),
        -by_centre,
        _product(whitening, by_lens),
        apply(by_world, sight.baselines)[:, None],
        apply(whitening, error)[:, None],
    )
    return np.concatenate([part.swapaxes(0, 1) for part in parts])


def _lens_slopes(lenses: Array, plane: Array) -> tuple[Array, Array]:
    """A pixel position's derivatives by the point on the plane (2, 2, M) and by the lens (2, 4, M)."""
    focal, radial, square = np.exp(lenses[LOG_FOCAL]), lenses[RADIAL], (plane**2).sum(axis=0)
    zoom, identity = focal * (1 + radial * square), np.eye(2)[..., None] + 0 * square
    by_plane = zoom * identity + 2 * focal * radial * plane * plane[:, None]
    return by_plane, np.concatenate([(zoom * plane)[:, None], (focal * square * plane)[:, None], identity], 1)


def _product(left: Array, right: Array) -> Array:
    return np.einsum("abm,bcm->acm", left, right)


def depth_slopes(sight: Sight, nearness: Array) -> tuple[Array, Array]:
    """The last two rows of `slopes`, at less cost, for a lens with no distortion."""
    plane, z, error = sight.project(nearness)
    slope = np.exp(sight.lenses[LOG_FOCAL]) * (sight.shift[:2] - plane * sight.shift[2]) / z
    return apply(sight.tracks.whitening, slope), apply(sight.tracks.whitening, error)
