"""Refining depth maps together, coarse to fine."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.depth.refine.descent import descend
from fewsplat.depth.refine.graph import Surface, build, pixel_rays
from fewsplat.geometry.arrays import Array

_STEPS = 50
_RATE = 5e-3  # for a point, relative to its depth
_VERIFIED_FREEDOM = 0.05  # the energy has no data term, so measured points must be slow to move


def refine(
    photos: Sequence[Photo], priors: Sequence[DepthPrior], partners: Sequence[Sequence[int]], matches: Array
) -> list[DepthPrior]:
    """The priors with refined depth and normals, at the same trust.

    `partners` lists the views that each is linked to. `matches` is (M, 2, 3) integers: the view, row and
    column of both ends.
    """
    depths = np.concatenate([prior.depth[prior.depth > 0][::16] for prior in priors])
    if not len(depths):
        return list(priors)
    unit = float(np.median(depths))
    fine = [
        Surface(
            photo.camera.rebased(photos[0].camera.centre, unit),
            photo.pixels / np.float32(255),
            prior.depth / unit,
            prior.normal @ photo.camera.rotation.astype(np.float32),
            np.where(prior.trust == VERIFIED, np.float32(_VERIFIED_FREEDOM), np.float32(1)),
        )
        for photo, prior in zip(photos, priors, strict=True)
    ]
    coarse = [_halved(surface) for surface in fine]
    moved = _solve(coarse, partners, matches // (1, 2, 2))
    solved = _solve(list(map(_carried, fine, coarse, moved)), partners, matches)
    return [
        DepthPrior(s.depth * unit, prior.trust, _normals(s, prior)) for s, prior in zip(solved, priors, strict=True)
    ]


def _solve(surfaces: list[Surface], partners: Sequence[Sequence[int]], matches: Array) -> list[Surface]:
    graph, state, places = build(surfaces, partners, matches)
    state = descend(graph, state, np.array([s.camera.centre for s in surfaces]), _STEPS, _RATE)
    solved = []
    for surface, place in zip(surfaces, places, strict=True):
        planes, (*forward, offset) = state[:, *place], surface.camera.cam_from_world[2].astype(np.float32)
        depth = (np.tensordot(forward, planes[:3], 1) + offset) * (surface.depth > 0)
        solved.append(replace(surface, depth=depth, normal=np.moveaxis(planes[3:], 0, -1)))
    return solved


def _halved(surface: Surface) -> Surface:
    """Every second pixel, since averages would invent points between surfaces."""
    depth, colour, normal, freedom = (
        np.ascontiguousarray(a[::2, ::2]) for a in (surface.depth, surface.colour, surface.normal, surface.freedom)
    )
    # Pixel 2i has its centre at 2i + 0.5, and becomes pixel i: so the grid starts half a pixel before the picture.
    old, (height, width) = surface.camera, depth.shape
    camera = replace(old, width=2 * width, height=2 * height, cx=old.cx + 0.5, cy=old.cy + 0.5).resized(width, height)
    return Surface(camera, colour, depth, normal, freedom)


def _carried(fine: Surface, before: Surface, after: Surface) -> Surface:
    """The fine surface, moved as the coarse one was. A point moves no more freely than it may itself."""
    height, width = fine.depth.shape

    def enlarged(values: Array) -> Array:
        return cv2.resize(values, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)[:height, :width]

    change = enlarged((after.depth - before.depth) / np.maximum(before.depth, 1e-20))
    change *= np.minimum(fine.freedom / enlarged(before.freedom), 1)
    return replace(fine, depth=fine.depth * (1 + change))


def _normals(surface: Surface, given: DepthPrior) -> Array:
    """(H, W, 3) in camera axes. The given normal stays where the refined one has turned away from the camera."""
    facing = np.einsum("hwc,chw->hw", surface.normal, pixel_rays(surface.camera)) < 0
    refined = surface.normal @ surface.camera.rotation.T.astype(np.float32)
    return np.where((facing & (given.depth > 0))[..., None], refined, given.normal)
