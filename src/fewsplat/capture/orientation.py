"""The eight EXIF orientations, applied to pixels, cameras and distortion alike."""

from dataclasses import replace

import numpy as np

from fewsplat.capture.photo import Distortion
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid

_UPRIGHT_FROM_STORED = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}
"""What each orientation does to (x, y), measured from the middle of the picture."""

UNMIRRORED = {2: 1, 4: 3, 5: 6, 7: 8}
"""Each mirroring orientation is this rotation followed by a flip from left to right."""

_TANGENTIAL = ((3, 2),)
_VECTORS = {
    "OPENCV": _TANGENTIAL,
    "FULL_OPENCV": _TANGENTIAL,
    "THIN_PRISM_FISHEYE": (*_TANGENTIAL, (6, 7)),
    "RAD_TAN_THIN_PRISM_FISHEYE": ((6, 7), (8, 10), (9, 11)),
}
"""Pairs of coefficients that turn like (x, y). All others are radial."""


def inverse(orientation: int) -> int:
    return {6: 8, 8: 6}.get(orientation, orientation)


def turn_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation >= 5 else size


def turn_pixels(pixels: Array, orientation: int) -> Array:
    x, y = np.sum(_UPRIGHT_FROM_STORED[orientation], axis=1)
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if orientation >= 5 else pixels)[::y, ::x])


def turn_camera(camera: Camera, orientation: int) -> Camera:
    """The camera of the turned picture. No rigid pose mirrors, so `orientation` must be a rotation."""
    turn = np.array(_UPRIGHT_FROM_STORED[orientation])
    size = turn_size((camera.width, camera.height), orientation)
    fx, fy = np.abs(turn) @ (camera.fx, camera.fy)
    cx, cy = turn @ (camera.cx - camera.width / 2, camera.cy - camera.height / 2) + np.divide(size, 2)
    roll = np.eye(3)
    roll[:2, :2] = turn
    return Camera(*size, fx, fy, cx, cy, rigid(roll, np.zeros(3)) @ camera.cam_from_world)


def turn_distortion(distortion: Distortion, orientation: int) -> Distortion:
    values = np.array(distortion.coefficients)
    for pair in map(list, _VECTORS.get(distortion.model, ())):
        values[pair] = _UPRIGHT_FROM_STORED[orientation] @ values[pair]
    return replace(distortion, coefficients=tuple(values.tolist()))
