"""The headerless `.splat`: 32 bytes a Gaussian, and one colour from every side."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.harmonics import DC
from fewsplat.scene.formats._frames import reframed
from fewsplat.scene.formats._packing import logit, sigmoid, to_bytes, unit_quats, warn_of_clipping
from fewsplat.scene.gaussians import Gaussians

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".splat",)
_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1"), ("quat", "u1", 4)])


def write(path: Path, scene: "Scene") -> bytes:
    g = reframed(path, scene.gaussians, scene.origin, fits=True)[0]
    if g.degree:
        logging.getLogger(__name__).warning("%s has no view-dependent colour; .ply, .spz and .sog keep it", path)
    colours, opacities = 255 * (0.5 + DC * g.harmonics[:, 0]), sigmoid(g.opacity_logits)
    warn_of_clipping(path, colours.clip(0))  # a negative colour is drawn as 0 anyway
    rows = np.empty(len(g), _ROW)
    rows["mean"], rows["scale"] = g.means, np.exp(g.log_scales)
    rows["rgb"], rows["alpha"] = to_bytes(colours), to_bytes(255 * opacities)
    rows["quat"] = to_bytes(128 * unit_quats(g.quats) + 128)
    # Viewers draw the file as it arrives, so what shows most goes first.
    weights = np.exp(g.log_scales.sum(axis=1, dtype=np.float64)) * opacities
    return rows[np.argsort(-weights, kind="stable")].tobytes()


def read(path: Path) -> tuple[Gaussians, Array]:
    if path.stat().st_size % _ROW.itemsize:
        raise ValueError("it is cut short: its size is not a multiple of 32 bytes")
    rows = np.fromfile(path, _ROW)
    harmonics = (rows["rgb"][:, None] / 255 - 0.5) / DC
    shape = rows["mean"], rows["quat"] / 128 - 1, np.log(rows["scale"])
    return Gaussians(*shape, logit(rows["alpha"] / 255), harmonics), np.zeros(3)
