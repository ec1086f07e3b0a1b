"""The cameras as nerfstudio's transforms.json, for the photos' files as they are stored."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewsplat.capture.colmap import as_stored
from fewsplat.capture.photo import Distortion
from fewsplat.runtime.errors import InputError

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".json",)
_START = b'{\n  "generator": "fewsplat"'
_FISHEYES = "OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_FISHEYE", "FISHEYE"
_PERSPECTIVES = "SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"


def write(path: Path, scene: "Scene") -> bytes:
    if not scene.shots:
        raise InputError(f"{path} would hold cameras, and this scene has none; give the folder of a fit")
    # This file belongs among the user's own, under the very name that their cameras may have.
    if path.is_file() and not path.read_bytes().startswith(_START):
        raise InputError(f"{path} exists, and is not cameras that fewsplat exported; move it, or give another name")
    frames, models = [], set()
    for shot in scene.shots:
        camera, distortion = shot.camera, shot.distortion
        if shot.source:
            camera, distortion = as_stored(camera, shot.source)
        model, coefficients = _lens(path, distortion)
        models.add(model)
        frames.append(
            {"file_path": f"images/{shot.name}", "w": camera.width, "h": camera.height}
            | {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy}
            | coefficients
            | {"transform_matrix": (camera.world_from_cam * (1, -1, -1, 1)).tolist()}  # to OpenGL's axes
        )
    if len(models) > 1:
        raise InputError(f"{path} cannot mix fisheye and ordinary lenses; use the fit's sparse/0")
    return json.dumps({"generator": "fewsplat", "camera_model": models.pop(), "frames": frames}, indent=2).encode()


def _lens(path: Path, distortion: Distortion) -> tuple[str, dict[str, Any]]:
    values = distortion.coefficients
    if distortion.model in _FISHEYES:
        return "OPENCV_FISHEYE", dict(zip(("k1", "k2", "k3", "k4"), values, strict=False))
    if distortion.model not in _PERSPECTIVES or any(values[5:]):
        raise InputError(f"{path} cannot describe a {distortion.model} lens; use the fit's sparse/0")
    return "OPENCV", dict(zip(("k1", "k2", "p1", "p2", "k3"), values, strict=False))
