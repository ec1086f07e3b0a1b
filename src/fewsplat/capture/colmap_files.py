"""Reading COLMAP's text and binary models.

pycolmap's reader cuts text names at a space and needs a points file, so it is not used here.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fewsplat.capture.folder import child, entries
from fewsplat.capture.given import Given, reading, stated, text
from fewsplat.capture.lens import colmap, from_colmap, parameter_count
from fewsplat.capture.photo import Distortion
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.runtime.errors import InputError

Lenses = dict[int, tuple[Camera, Distortion]]


def find_model(root: Path) -> Path | None:
    """The `images` file of the model in sparse/0, sparse/, another numbered folder there, or the root."""
    sparse = child(root, "sparse")
    numbered = [path for path in entries(sparse) if path.name.isdigit()]
    for folder in (sparse / "0", sparse, *numbered, root):
        pairs = [[child(folder, part + suffix) for part in ("images", "cameras")] for suffix in (".bin", ".txt")]
        for images, cameras in pairs:
            if images.is_file() and cameras.is_file():
                return images
        for present, absent in (order for pair in pairs for order in (pair, pair[::-1])):
            if present.is_file() and folder != root:
                raise InputError(f"{absent} is missing beside {present.name}; restore it or export the model again")
    return None


def other_models(camera_file: Path) -> list[Path]:
    """COLMAP numbers a folder for each group of photos that it could not join to the rest."""
    own = camera_file.parent
    beside = entries(own.parent) if own.parent.name.lower() == "sparse" else []
    return [path for path in beside if path.name.isdigit() and path != own]


def read_model(images: Path) -> list[Given]:
    cameras = child(images.parent, f"cameras{images.suffix}")
    if images.suffix.lower() == ".bin":
        return _binary_images(images, _binary_cameras(cameras))
    return _text_images(images, _text_cameras(cameras))


def read_points(images: Path) -> Array | None:
    """The finite points (N, 3) of the model that `images` belongs to, if it has any."""
    path, points = child(images.parent, f"points3D{images.suffix}"), []
    if not path.is_file() or not path.stat().st_size:
        return None
    with reading(path):
        if path.suffix.lower() == ".bin":
            with path.open("rb") as file:
                for _ in range(*_unpack(file, "Q")):
                    *point, track = _unpack(file, "8x3d11xQ")
                    file.seek(8 * track, 1)
                    points.append(point)
        else:
            for _, line in _lines(path):
                _, x, y, z, *_ = line.split(maxsplit=4)
                points.append([float(x), float(y), float(z)])
    array = np.reshape(points, (-1, 3))
    array = array[np.isfinite(array).all(axis=1)]
    return array if len(array) else None


def _given(name: str, pose: Sequence[float], camera: int, lenses: Lenses) -> Given:
    if camera not in lenses:
        raise ValueError(f"{name} has camera {camera}, which the model lacks")
    length = np.linalg.norm(pose[:4])
    if not np.isfinite(pose).all() or abs(length - 1) > 0.01:
        raise ValueError(f"the pose of {name} is not finite, or its quaternion is not of length 1")
    w, *axis = np.divide(pose[:4], length)
    cross = np.cross(np.eye(3), axis)
    rotation = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return Given(name.replace("\\", "/"), rigid(rotation, np.array(pose[4:])), stated(lenses[camera]))


def _lines(path: Path) -> list[tuple[int, str]]:
    with reading(path):
        lines = enumerate(map(str.strip, text(path).split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def _text_cameras(path: Path) -> Lenses:
    lenses = {}
    for number, line in _lines(path):
        with reading(f"{path}, line {number},"):
            if len(line.split()) < 5:
                raise ValueError("expected CAMERA_ID MODEL WIDTH HEIGHT PARAMS")
            camera, model, *numbers = line.split()
            width, height, *params = map(float, numbers)
            lenses[int(camera)] = from_colmap(model.upper(), round(width), round(height), params)
    return lenses


def _text_images(path: Path, lenses: Lenses) -> list[Given]:
    views, points_due = [], False
    for number, line in _lines(path):
        # Scripts and editors drop the empty line of 2D points, so lines are told apart by their last field.
        if (
            points_due
            and line.rsplit(maxsplit=1)[-1].lstrip("-").replace(".", "", 1).isdigit()
            and len(line.split()) % 3 == 0
        ):
            points_due = False
            continue
        with reading(f"{path}, line {number},"):
            fields = line.split(maxsplit=9)
            if len(fields) < 10:
                raise ValueError("expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
            views.append(_given(fields[9], [float(value) for value in fields[1:8]], int(fields[8]), lenses))
        points_due = True
    return views


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _binary_cameras(path: Path) -> Lenses:
    lenses = {}
    with reading(path), path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            camera, number, width, height = _unpack(file, "IiQQ")
            model = colmap().CameraModelId(number).name
            lenses[camera] = from_colmap(model, width, height, _unpack(file, f"{parameter_count(model)}d"))
    return lenses


def _binary_images(path: Path, lenses: Lenses) -> list[Given]:
    views = []
    with reading(path), path.open("rb") as file:
        for _ in range(*_unpack(file, "Q")):
            *pose, camera = _unpack(file, "4x7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode(errors="surrogateescape")
            file.seek(24 * _unpack(file, "Q")[0], 1)
            views.append(_given(name, pose, camera, lenses))
    return views
