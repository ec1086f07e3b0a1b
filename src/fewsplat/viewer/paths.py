"""Camera paths drawn in the viewer, saved as COLMAP models for `fewsplat render --cameras`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewsplat.capture.colmap import write_model
from fewsplat.capture.photo import Photo
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.scene.flight import FPS

PATHS, FRAMES = "camera-paths", "[0-9]" * 5 + ".png"
"""The folder that holds the paths, and the pattern of a path's names."""


def through(keys: Sequence[Camera], seconds: float) -> list[Camera]:
    """A camera for each frame, through the keys in order at even times, with the first's lens."""
    from scipy.interpolate import CubicSpline
    from scipy.spatial.transform import Rotation, RotationSpline

    if len(keys) == 1:
        return list(keys)
    knots, times = np.arange(len(keys)), np.linspace(0, len(keys) - 1, max(2, round(FPS * seconds)))
    centres = CubicSpline(knots, [key.centre for key in keys], bc_type="clamped")(times)
    turns = RotationSpline(knots, Rotation.from_matrix([key.rotation for key in keys]))(times).as_matrix()
    return [keys[0].posed(rigid(turn, -turn @ centre)) for turn, centre in zip(turns, centres, strict=True)]


def write_path(folder: Path, cameras: Sequence[Camera]) -> None:
    write_model(folder, [Photo(f"{frame:05}.png", np.empty(0), camera) for frame, camera in enumerate(cameras)])
