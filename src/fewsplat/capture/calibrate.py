"""Giving a photo its camera, whether that came with it or was solved."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from fewsplat.capture.decode import fitted, read_photo
from fewsplat.capture.lens import from_colmap, undistort
from fewsplat.capture.masks import with_mask
from fewsplat.capture.photo import Distortion, Photo, Source
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

DETAIL_SIZE = 1600


@dataclass(frozen=True, eq=False)
class Detail:
    """A photo on a finer pixel grid, for finding features."""

    grey: Array  # (H, W) uint8
    mask: Array | None  # (H, W) bool
    camera: Camera  # the photo's own, on this grid


def detail(photo: Photo, size: int = DETAIL_SIZE) -> Detail:
    """The view in `photo.pixels`, with a long side of up to `size`. Safe to call from several threads."""
    source = photo.source
    if source is not None and source.path is not None:
        fine = read_photo(source.path, photo.name, size, grey=True)
    elif source is not None and source.grey is not None:
        grey = _capped(source.grey, size)
        fine = Photo(photo.name, grey, photo.camera.resized(*grey.shape[::-1]), None, Source(source.size))
    else:
        grey = _capped(cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY), size)
        mask = None if photo.mask is None else _capped(photo.mask.astype(np.float32), size) > 0.99
        return Detail(grey, mask, photo.camera.resized(*grey.shape[::-1]))
    fine = with_mask(fine, source.mask_path)
    fine = with_camera(flipped(fine) if source.flipped else fine, photo.camera, source.distortion)
    return Detail(fine.pixels, fine.mask, fine.camera)


def calibrated(photo: Photo, cam_from_world: Array, lens: Any) -> Photo:
    """An unposed photo, posed and undistorted.

    `lens` is a `pycolmap.Camera` that describes the upright picture at any scale.
    """
    camera, distortion = from_colmap(lens.model_name, lens.width, lens.height, lens.params)
    return with_camera(photo, camera.posed(cam_from_world), distortion)


def with_camera(photo: Photo, camera: Camera, distortion: Distortion) -> Photo:
    """As `calibrated`, for a posed camera and its distortion."""
    source = photo.source or Source((photo.camera.width, photo.camera.height))
    if source.distortion.bends:
        raise ValueError(f"{photo.name} is already undistorted")
    camera = camera.resized(photo.camera.width, photo.camera.height)
    pixels, mask = undistort(photo.pixels, photo.mask, camera, distortion)
    return replace(photo, pixels=pixels, mask=mask, camera=camera, source=replace(source, distortion=distortion))


def flipped(photo: Photo) -> Photo:
    """The photo mirrored from left to right."""
    assert photo.source is not None
    mask = None if photo.mask is None else photo.mask[:, ::-1].copy()
    return replace(photo, pixels=photo.pixels[:, ::-1].copy(), mask=mask, source=replace(photo.source, flipped=True))


def _capped(values: Array, cap: int) -> Array:
    return cv2.resize(values, fitted((values.shape[1], values.shape[0]), cap), interpolation=cv2.INTER_AREA)
