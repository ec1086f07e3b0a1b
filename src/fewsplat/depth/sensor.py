"""Depth priors from a sensor, and the scale that it gives the cameras."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.sensor import placed
from fewsplat.depth.completion.complete import complete, open_method
from fewsplat.depth.completion.shape import aligned_prior
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.depth.mono.normals import normals_of
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.kept import once
from fewsplat.runtime.progress import track

log = logging.getLogger(__name__)

_FEWEST = 200  # pixels that stereo and the sensor must share to give a scale
_OTHER_UNIT = 1.2  # given cameras are taken for metric unless stereo is off by this factor
_SCATTER = 0.2  # the median distance of log ratios from their median above which they are no one scale


def with_sensor(
    capture: Capture,
    stereo: Sequence[DepthPrior] | None,
    readings: Mapping[str, Array],
    solved: bool,
    mono: MonoSource | None = None,
) -> tuple[Capture, list[DepthPrior]]:
    """Priors from `read_sensor`'s maps, by photo name. A photo without a map keeps its `stereo`.

    Solved cameras are scaled to metres. Given ones stay as they are, and the depth takes their unit.
    """
    method, photos = open_method(), capture.photos
    sensed: dict[int, tuple[Array, Array]] = {}

    def completed(photo: Photo, sparse: Array) -> tuple[Array, Array]:
        return complete(photo.pixels, sparse, method, aligned_prior(mono, photo, sparse, method))

    for i, photo in enumerate(track(photos, "Completing depth", len(photos))):
        if photo.name in readings and (sparse := placed(readings[photo.name], photo)).any():
            sensed[i] = once(partial(completed, photo, sparse))
    if not sensed:
        raise InputError(f"The sensor measured nothing in {listed(readings)}; give depth with positive values")
    priors = list(stereo or map(DepthPrior.unknown, photos))
    metres, unit = _metres_a_unit(sensed, priors), 1.0
    if solved and len(photos) > 1:
        if metres is None:
            raise InputError(
                "The sensor's depth and the photos' own give no common scale; check that each depth file is "
                "registered to its photo, or give cameras"
            )
        photos = tuple(replace(photo, camera=photo.camera.rebased(np.zeros(3), 1 / metres)) for photo in photos)
        capture = replace(capture, photos=photos, points=None if capture.points is None else capture.points * metres)
        priors = [replace(prior, depth=prior.depth * np.float32(metres)) for prior in priors]
    elif metres is not None and max(metres, 1 / metres) > _OTHER_UNIT:
        unit = metres
        log.warning(
            "The cameras' unit is %.4g of the sensor's metres, and the result is in that unit; "
            "if the cameras are metric, state the sensor's unit with --depth-scale", metres,
        )  # fmt: skip
    usual = 1.0 if solved or metres is None else metres
    own = {photos[i].name: _log_ratios({i: each}, priors) - np.log(usual) for i, each in sensed.items()}
    gaps = {name: np.median(np.abs(ratios)) for name, ratios in own.items() if len(ratios)}
    if odd := [name for name, gap in gaps.items() if gap > np.log(_OTHER_UNIT)]:
        log.warning(
            "The sensor and stereo disagree on the scale of %s; check the cameras, and that each depth file is its "
            "photo's own, upright, and not inverse depth", listed(odd),
        )  # fmt: skip
    for i, (depth, measured) in sensed.items():
        priors[i] = _prior(photos[i], depth / np.float32(unit), measured)
    return capture, priors


def _metres_a_unit(sensed: Mapping[int, tuple[Array, Array]], stereo: Sequence[DepthPrior]) -> float | None:
    if not len(ratios := _log_ratios(sensed, stereo)):
        return None
    middle = np.median(ratios)
    return float(np.exp(middle)) if np.median(np.abs(ratios - middle)) < _SCATTER else None


def _log_ratios(sensed: Mapping[int, tuple[Array, Array]], stereo: Sequence[DepthPrior]) -> Array:
    """Of the sensor to verified stereo beside a measurement, or failing that to any; empty if too few."""
    for beside in (np.ones((7, 7), np.uint8), None):
        parts = []
        for i, (depth, measured) in sensed.items():
            shared = stereo[i].trust == VERIFIED
            if beside is not None:
                shared &= cv2.dilate(measured.astype(np.uint8), beside) > 0
            parts.append(np.log(depth[shared] / stereo[i].depth[shared]))
        if len(ratios := np.concatenate(parts)) >= _FEWEST:
            return ratios
    return np.zeros(0)


def _prior(photo: Photo, depth: Array, measured: Array) -> DepthPrior:
    trust = np.where(measured, np.uint8(VERIFIED), np.uint8(PROPOSED))
    if photo.mask is not None:
        trust *= photo.mask
    return DepthPrior(depth * (trust > 0), trust, normals_of(depth, photo.camera))
