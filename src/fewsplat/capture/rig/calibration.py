"""The calibration files of rigs. OpenCV's first pixel is centred on 0, so principal points move by 0.5."""

import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.folder import child, files, folded, listed
from fewsplat.capture.given import Given, from_camera_axes, reading, text
from fewsplat.capture.lens import from_colmap
from fewsplat.capture.nerf import read_poses_bounds
from fewsplat.capture.photo import Distortion, stem
from fewsplat.capture.rig.feeds import Feed
from fewsplat.capture.rig.layouts import TECHNICOLOR
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.raster.projection import rotation
from fewsplat.runtime.errors import InputError


def find_calibration(root: Path, feeds: Sequence[Feed]) -> tuple[Path, dict[str, Given]] | None:
    """The calibration file, and the cameras of those feeds that it has, by the feeds' names."""
    names = [feed.name for feed in feeds]
    tomls = files(root, (".toml",)) + files(child(root, "calibration"), (".toml",))
    tomls = list(filter(_has_cameras, tomls))
    readers: list[tuple[Path | None, Callable[[Path], list[Given]]]] = [
        (find_model(root), read_model),
        (child(root, "poses_bounds.npy"), lambda path: read_poses_bounds(path, names)),
        (child(root, "intri.yml"), read_easymocap),
        (child(root, TECHNICOLOR), read_technicolor),
    ]
    found = [(path, read) for path, read in readers if path and path.is_file()]
    if not found and len(tomls) > 1:
        raise InputError(f"{root} holds several calibrations ({listed(p.name for p in tomls)}); keep one")
    for path, read in found + [(path, read_toml) for path in tomls]:
        return path, _paired(names, read(path))
    return None


def _has_cameras(toml: Path) -> bool:
    content = toml.read_bytes().replace(b"\0", b"")  # so that one in UTF-16 is refused, and not passed over
    return b"matrix" in content and b"translation" in content


def _paired(names: Sequence[str], givens: Sequence[Given]) -> dict[str, Given]:
    """By stem or, if no stem agrees, by the last number in it, as cam_01 goes with cam01.mp4."""

    def number(name: str) -> object:
        return int(digits[-1]) if (digits := re.findall(r"\d+", stem(name))) else folded(stem(name))

    # Numbers that leave both a clip and a camera over may be counted from 0 on one side, and from 1 on the other.
    for key, least in (lambda name: folded(stem(name)), 1), (number, min(len(names), len(givens))):
        cameras = {key(given.name): given for given in givens}
        paired = {name: cameras[key(name)] for name in names if key(name) in cameras}
        if len(cameras) == len(givens) and len(set(paired.values())) == len(paired) >= least:
            return paired | {given.name: given for given in givens if given not in paired.values()}
    return {given.name: given for given in givens}


def read_easymocap(path: Path) -> list[Given]:
    """intri.yml, and the extri.yml beside it."""
    inner, outer = _storage(path), _storage(child(path.parent, "extri.yml"))
    with reading(path):
        names, givens = [name for name in inner["names"] if name != "none"], []
    for name in names:
        with reading(f"{path}, at camera {name},"):
            size = tuple(int(float(inner.get(f"{side}_{name}", 0))) for side in "WH")
            pose = _matrix(outer, f"R_{name}", f"Rot_{name}"), _matrix(outer, f"T_{name}")
            lens = _matrix(inner, f"K_{name}"), _matrix(inner, f"dist_{name}", f"D_{name}")
            givens.append(_opencv(name, *pose, *lens, size if min(size) > 0 else None))
    return givens


def _storage(path: Path) -> dict[str, Any]:
    """OpenCV's YAML, with every value as text. OpenCV's own reader corrupts memory if a matrix is damaged."""
    with reading(path):
        try:
            return dict(yaml.load(text(path).replace("%YAML:", "%YAML ", 1), yaml.BaseLoader))
        except yaml.YAMLError as error:
            raise ValueError("it is not OpenCV's YAML") from error


def _matrix(storage: dict[str, Any], *keys: str) -> Array:
    key = next((key for key in keys if key in storage), keys[0])
    return np.array([float(value) for value in storage[key]["data"]])


def read_toml(path: Path) -> list[Given]:
    """Pose2Sim's and Anipose's table for each camera, or Caliscope's under [cameras]."""
    with reading(path):
        tables = tomllib.loads(text(path))
        tables = tables.get("cameras", tables)
    givens = []
    for key, table in tables.items():
        if isinstance(table, dict) and "matrix" in table:
            with reading(f"{path}, at [{key}],"):
                parts = (table[part] for part in ("rotation", "translation", "matrix", "distortions"))
                turn, shift, matrix, bend = (np.array(part, np.float64) for part in parts)
                name, size = str(table.get("name", key)), tuple(map(round, table["size"]))
                givens.append(_opencv(name, turn, shift, matrix, bend, size, table.get("fisheye", False)))
    return givens


def read_technicolor(path: Path) -> list[Given]:
    """Under a heading, a row for each camera: f, cx, cy, aspect, skew, a wxyz quaternion, a translation."""
    givens = []
    with reading(path):
        for index, line in enumerate(filter(str.strip, text(path).splitlines()[1:])):
            f, cx, cy, aspect, _, w, x, y, z, *shift = map(float, line.split()[:12])
            matrix = np.array([[f, 0, cx], [0, f * aspect, cy], [0, 0, 1]])
            turn: Array = np.array(rotation((w, x, y, z)))
            givens.append(_opencv(f"{index:02d}", turn, np.array(shift), matrix, np.zeros(4), None))
    return givens


def _opencv(
    name: str, turn: Array, shift: Array, matrix: Array, bend: Array, size: Any, fisheye: bool = False
) -> Given:
    """`turn` is a Rodrigues vector or a matrix. Without a `size`, the frames' own is taken."""
    turn = cv2.Rodrigues(turn.ravel())[0] if turn.size == 3 else turn.reshape(3, 3)
    (fx, _, cx), (_, fy, cy), _ = matrix.reshape(3, 3)
    values = np.trim_zeros(bend.ravel(), "b").tolist()
    model, count = ("FULL_OPENCV", 8) if len(values) > 4 else ("OPENCV", 4) if values else ("PINHOLE", 0)
    model, count = ("OPENCV_FISHEYE", 4) if fisheye else (model, count)
    parameters = [fx, fy, cx + 0.5, cy + 0.5, *values, *[0.0] * (count - len(values))]
    from_colmap(model, 1, 1, parameters)  # refuses bad values while the file can still be named

    def lens(actual: tuple[int, int]) -> tuple[Camera, Distortion]:
        width, height = size or actual
        if not size and not (0.3 < cx / width < 0.7 and 0.3 < cy / height < 0.7):
            width, height = round(2 * cx), round(2 * cy)
            raise InputError(
                f"Camera {name} is {actual[0]}x{actual[1]}, but its calibration is centred "
                f"for about {width}x{height}; give the frames it was made from, or pass --unposed"
            )
        return from_colmap(model, width, height, parameters)

    return Given(name, from_camera_axes(turn.T, -turn.T @ shift.reshape(3)), lens)
