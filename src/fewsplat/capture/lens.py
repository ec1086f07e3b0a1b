"""Lens distortion: COLMAP's camera models, and warps between them and a pinhole camera."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import PIL.Image  # noqa: F401  (writing PNG crashes if pycolmap is loaded before Pillow and OpenCV)

from fewsplat.capture.photo import Distortion
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

_WITH_TWO_FOCALS = {
    "SIMPLE_PINHOLE": ("PINHOLE", 0),
    "SIMPLE_RADIAL": ("OPENCV", 4),
    "RADIAL": ("OPENCV", 4),
    "SIMPLE_RADIAL_FISHEYE": ("OPENCV_FISHEYE", 4),
    "RADIAL_FISHEYE": ("OPENCV_FISHEYE", 4),
    "SIMPLE_DIVISION": ("DIVISION", 1),
    "SIMPLE_FISHEYE": ("FISHEYE", 0),
}
"""Each model with one focal length, the model that extends it to two, and that one's coefficient count."""

_WIDEST = 3.0
"""The tangent of the widest angle off the axis, 72 degrees, that a pinhole render is asked to cover."""
_NODES = 257
"""Warps are smooth, so they are evaluated on a grid of this many nodes a side and interpolated."""


def colmap() -> Any:
    """pycolmap, which pinhole cameras in a text model do without."""
    import pycolmap

    return pycolmap


def parameter_count(model: str) -> int:
    if model in ("PINHOLE", "SIMPLE_PINHOLE"):
        return 3 if model in _WITH_TWO_FOCALS else 4
    if model not in colmap().CameraModelId.__members__ or model in ("INVALID", "EQUIRECTANGULAR"):
        raise ValueError(f"the camera model {model} is not supported")
    return len(colmap().Camera.create_from_model_name(1, model, 1.0, 1, 1).params)


def from_colmap(model: str, width: int, height: int, params: Sequence[float]) -> tuple[Camera, Distortion]:
    """A COLMAP camera in two parts. Raises ValueError if it is no usable camera."""
    if len(params) != parameter_count(model):
        raise ValueError(f"{model} takes {parameter_count(model)} parameters, not {len(params)}")
    values = [float(value) for value in (*params[: int(model in _WITH_TWO_FOCALS)], *params)]
    if not np.isfinite(values).all() or min(width, height, *values[:2]) <= 0:
        raise ValueError("a camera's size and focal length must be positive, and its parameters finite")
    fx, fy, cx, cy, *coefficients = values
    return Camera(width, height, fx, fy, cx, cy), Distortion(model, tuple(coefficients))


def to_colmap(camera: Camera, distortion: Distortion) -> Any:
    """The two parts as a `pycolmap.Camera`."""
    model, params = distortion.model, [camera.fx, camera.fy, camera.cx, camera.cy, *distortion.coefficients]
    if model in _WITH_TWO_FOCALS and np.isclose(camera.fx, camera.fy, rtol=1e-9):
        del params[0]
    elif model in _WITH_TWO_FOCALS:
        model, count = _WITH_TWO_FOCALS[model]
        params += [0.0] * (count - len(distortion.coefficients))
    return colmap().Camera(model=model, width=camera.width, height=camera.height, params=params)


def undistort(pixels: Array, mask: Array | None, camera: Camera, distortion: Distortion) -> tuple[Array, Array | None]:
    """The picture that `camera` takes without its distortion, and a mask that hides what it never saw."""
    if not distortion.bends:
        return pixels, mask
    lens = to_colmap(camera, distortion)
    plane = camera.posed(np.eye(4))
    x, y = _warp(camera, lambda points: lens.img_from_cam(plane.unproject(points, np.ones(len(points)))))
    keep = (np.abs(x + 0.5 - camera.width / 2) <= camera.width / 2) & (
        np.abs(y + 0.5 - camera.height / 2) <= camera.height / 2
    )
    # Far from the axis a polynomial turns back, and would show part of the picture a second time.
    (x_y, x_x), (y_y, y_x) = np.gradient(x), np.gradient(y)
    keep &= (x_x * y_y > x_y * y_x) & (x_x + y_y > 0)
    if mask is not None:
        # Cubic interpolation reaches one pixel further than linear.
        hidden = cv2.dilate((~mask).astype(np.float32), np.ones((3, 3), np.uint8))
        keep &= cv2.remap(hidden, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) == 0
    return _sample(pixels, x, y), None if keep.all() else keep


def covering_pinhole(camera: Camera, distortion: Distortion) -> Camera:
    """A pinhole camera that sees all that the distorted one sees."""
    if not distortion.bends:
        return camera
    nodes = _grid(camera.width, camera.height, 33)
    rays = _rays(camera, distortion, nodes.reshape(-1, 2))
    focal = np.array([camera.fx, camera.fy])
    focal *= min(1, *(2 * np.array([camera.width, camera.height]) / (np.ptp(rays, axis=0) * focal)))
    low, high = np.floor(rays.min(axis=0) * focal) - 2, np.ceil(rays.max(axis=0) * focal) + 2
    width, height = map(int, high - low)
    return replace(camera, width=width, height=height, fx=focal[0], fy=focal[1], cx=-low[0], cy=-low[1])


def distort(pixels: Array, pinhole: Camera, camera: Camera, distortion: Distortion) -> Array:
    """A picture taken by `pinhole`, as the distorted `camera` takes it from the same pose."""
    if not distortion.bends:
        return pixels
    focal, centre = (pinhole.fx, pinhole.fy), (pinhole.cx, pinhole.cy)
    x, y = _warp(camera, lambda points: _rays(camera, distortion, points) * focal + centre)
    return np.clip(_sample(pixels, x, y), pixels.min(), pixels.max())


def _rays(camera: Camera, distortion: Distortion, points: Array) -> Array:
    """Where the rays of pixel positions (N, 2) meet the plane z = 1. Those that miss it go to the rim."""
    rays = to_colmap(camera, distortion).cam_from_img(points)
    outward = (points - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    lost = ~((rays * outward).sum(axis=1) >= -1e-9)
    rays[lost] = outward[lost] * 1e6
    return rays / np.maximum(np.abs(rays).max(axis=1, keepdims=True) / _WIDEST, 1)


def _grid(width: int, height: int, nodes: int) -> Array:
    return np.stack(np.meshgrid(*(np.linspace(0.5, side - 0.5, nodes) for side in (width, height))), axis=-1)


def _warp(target: Camera, source_of: Callable[[Array], Array]) -> tuple[Array, Array]:
    """OpenCV's two maps, from a function of the target's pixel positions (N, 2)."""
    positions = source_of(_grid(target.width, target.height, _NODES).reshape(-1, 2)) - 0.5
    nodes = np.nan_to_num(positions, nan=-1e4).astype(np.float32).reshape(_NODES, _NODES, 2)
    down, across = (
        np.maximum(0, 1 - np.abs(np.linspace(0, _NODES - 1, side)[:, None] - np.arange(_NODES))).astype("f4")
        for side in (target.height, target.width)
    )
    return down @ nodes[..., 0] @ across.T, down @ nodes[..., 1] @ across.T


def _sample(pixels: Array, x: Array, y: Array) -> Array:
    return cv2.remap(pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
