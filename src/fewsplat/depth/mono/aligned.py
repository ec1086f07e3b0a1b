"""Each photo's monocular map as depth in the world, and whether stereo bears it out."""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.align import Alignment, align, align_points
from fewsplat.depth.mono.correct import AGREEMENT
from fewsplat.depth.mono.maps import MonoMap
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array

CONTRADICTS = "it contradicts most of the verified stereo"
_FEWEST, _MOST = 200, 5000  # verified pixels in a fit
_FARTHEST = 20.0  # times the median depth: where the sky is put
_NEAREST = 0.1  # times the nearest verified depth
_INFORMATIVE = 0.8  # a prior's error must be under this share of a constant depth's


def aligned_depths(
    photos: Sequence[Photo], maps: Sequence[MonoMap | None], stereo: Sequence[DepthPrior], fitted: bool = True
) -> list[Array | None]:
    """(H, W) float32 depths, NaN where unknown; None for a map that cannot be aligned.

    Unless `fitted`, a map is only scaled to stereo's median depth.
    """
    samples = [_samples(prior) for prior in stereo]
    usable = {i: mono for i, mono in enumerate(maps) if mono is not None and len(samples[i][0]) >= _FEWEST}
    depths: list[Array | None] = [None] * len(maps)
    for kind in {mono.kind for mono in usable.values()}:
        group = {i: mono for i, mono in usable.items() if mono.kind == kind}
        fits = align([(mono.values[samples[i]], stereo[i].depth[samples[i]]) for i, mono in group.items()], kind)
        for (i, mono), fit in zip(group.items(), fits, strict=True):
            if fit is None:
                continue
            at, photo = samples[i], photos[i]
            measured = stereo[i].depth[at]
            if not fitted:
                depth = Alignment(fit.form, 1.0, 0.0, 0.0).depth(mono.values)
                depth = depth * (np.median(measured) / np.nanmedian(depth[at]))
            elif mono.points is not None:
                reference = photo.camera.posed(np.eye(4)).unproject(np.column_stack(at[::-1]) + 0.5, measured)
                known = np.isfinite(mono.points[at]).all(axis=1)
                scale, shift = align_points(mono.points[at][known], reference[known], measured[known])
                depth = scale * mono.points[..., 2] + shift[2]
            else:
                depth = fit.depth(mono.values)
            kept = (depth > _NEAREST * np.quantile(measured, 0.01)) & (True if photo.mask is None else photo.mask)
            farthest = max(_FARTHEST * np.median(measured), np.quantile(measured, 0.99))
            depths[i] = np.where(kept, np.minimum(depth, farthest), np.nan).astype(np.float32)
    return depths


def objection(depth: Array | None, stereo: DepthPrior) -> str | None:
    """Why an aligned prior must be dropped whole, if it must."""
    at = _samples(stereo)
    measured = stereo.depth[at]
    if len(measured) < _FEWEST:
        return "stereo verified too few pixels to align it to"
    if depth is not None:
        known = np.isfinite(depth[at])
        error, flat = (
            np.fmin(np.abs(guess / measured - 1), AGREEMENT)[known] for guess in (depth[at], np.median(measured))
        )
        if (error < AGREEMENT).sum() > len(measured) / 2:
            return None if error.mean() < _INFORMATIVE * flat.mean() else "it fits stereo no better than a constant"
    return CONTRADICTS


def _samples(stereo: DepthPrior) -> tuple[Array, ...]:
    return tuple(each[:: len(each) // _MOST + 1].copy() for each in np.nonzero(stereo.trust == VERIFIED))
