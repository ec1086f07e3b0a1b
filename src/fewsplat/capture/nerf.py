"""The camera files of NeRF data sets: transforms.json and LLFF's poses_bounds.npy."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.folder import listed, natural
from fewsplat.capture.given import Given, from_camera_axes, reading, stated, text
from fewsplat.capture.lens import from_colmap
from fewsplat.capture.photo import Distortion
from fewsplat.geometry.camera import Camera

log = logging.getLogger(__name__)

TRANSFORMS = "transforms.json", "transforms_train.json"
"""The file's names, by preference."""
_PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV")


def read_transforms(path: Path) -> list[Given]:
    with reading(path):
        top = json.loads(text(path))
        frames = list(top["frames"])
    views = []
    for number, frame in enumerate(frames):
        with reading(f"{path}, frame {number},"):
            fields = {key: value for part in (top, dict(frame)) for key, value in part.items() if value is not None}
            keys = "file_path", "mask_path", "depth_file_path"
            name, mask, depth = (str(fields.get(key, "")).replace("\\", "/") for key in keys)
            if not name:
                raise KeyError("file_path")
        with reading(where := f"{path}, at {name},"):
            matrix = np.array(fields["transform_matrix"], np.float64)
            if matrix.shape not in ((3, 4), (4, 4)):
                raise ValueError("transform_matrix is not 4x4")
            if not np.allclose(matrix[3:], (0, 0, 0, 1), atol=1e-4):
                raise ValueError("the last row of transform_matrix is not 0 0 0 1")
            pose = from_camera_axes(matrix[:3, :3] * (1, -1, -1), matrix[:3, 3])  # from OpenGL's axes
        views.append(Given(name, pose, partial(_lens, fields, where), mask or None, depth or None))
    return views


def _lens(fields: dict[str, Any], where: str, size: tuple[int, int]) -> tuple[Camera, Distortion]:
    def focal(axis: str, side: int) -> Any:
        angle = fields.get(f"camera_angle_{axis}")
        return fields.get(f"fl_{axis}", angle and side / 2 / np.tan(float(angle) / 2))

    with reading(where):
        width, height = round(float(fields.get("w", size[0]))), round(float(fields.get("h", size[1])))
        fx, fy = focal("x", width), focal("y", height)
        if fx is None and fy is None:
            raise ValueError("it has neither fl_x nor camera_angle_x")
        pinhole = [fy if fx is None else fx, fx if fy is None else fy]
        pinhole += [fields.get("cx", width / 2), fields.get("cy", height / 2)]
        model = fields.get("camera_model", "OPENCV_FISHEYE" if fields.get("is_fisheye") else "OPENCV")
        model = str(model).strip().upper()
        keys = ("k1", "k2", "k3", "k4", "p1", "p2")
        values = fields.get("distortion_params") or [fields.get(key, 0) for key in keys]
        k1, k2, k3, k4, p1, p2 = map(float, values)
        if model == "OPENCV_FISHEYE":
            extra = [k1, k2, k3, k4]
        elif model not in _PERSPECTIVE:
            raise ValueError(f"the camera model {model} is not supported")
        elif k4:
            raise ValueError("k4 is not 0, and tools disagree on its meaning outside OPENCV_FISHEYE")
        elif k3:
            model, extra = "FULL_OPENCV", [k1, k2, p1, p2, k3, 0, 0, 0]
        else:
            model, extra = ("OPENCV", [k1, k2, p1, p2]) if k1 or k2 or p1 or p2 else ("PINHOLE", [])
        return from_colmap(model, width, height, [*pinhole, *extra])


def read_poses_bounds(path: Path, names: list[str]) -> list[Given]:
    """The file holds no names: its rows follow the photos, sorted by character as LLFF sorts them."""
    with reading(path):
        with path.open("rb") as file:
            rows = np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
        if rows.ndim != 2 or rows.shape[1] != 17:
            raise ValueError(f"its shape is {rows.shape}, not (photos, 17)")
        if len(rows) != len(names):
            raise ValueError(f"it has {len(rows)} cameras for {len(names)} photos")
    if sorted(names) != sorted(names, key=natural):
        log.warning("The rows of %s are taken in LLFF's order: %s", path, listed(sorted(names)))
    views = []
    for name, row in zip(sorted(names), rows, strict=True):
        with reading(f"{path}, at {name},"):
            down, right, back, centre, (height, width, focal) = row[:15].reshape(3, 5).T
            pose = from_camera_axes(np.stack([right, down, -back], axis=1), centre)
            lens = from_colmap("SIMPLE_PINHOLE", round(width), round(height), [focal, width / 2, height / 2])
        views.append(Given(name, pose, stated(lens)))
    return views
