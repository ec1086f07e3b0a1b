"""One page that shows the scene offline: its own small WebGL 2 viewer, and the Gaussians as SPZ."""

import base64
import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import numpy as np

from fewsplat.scene.formats._frames import grain, moved
from fewsplat.scene.formats.spz import encode
from fewsplat.scene.viewpoint import viewpoints

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".html",)
_PARTS = "splat_vert", "splat_frag", "spz_js", "sort_js", "draw_js", "orbit_js"
_FLIP = np.array([1, -1, -1])  # to SPZ's axes, which the page keeps


def write(path: Path, scene: "Scene") -> bytes:
    """The page is for handing on, so it holds no photo, no file name and no world position."""
    cameras, down, distance = viewpoints(scene)
    centre, unit = np.median(scene.gaussians.means, axis=0), 100 * grain(scene.gaussians)
    views = [
        {
            "lens": [c.width, c.height, c.fx, c.fy, c.cx, c.cy],
            "axes": (c.rotation * _FLIP).tolist(),
            "eye": ((c.centre - scene.origin - centre) / unit * _FLIP).tolist(),
        }
        for c in cameras
    ]
    about = {"views": views, "down": (down * _FLIP).tolist(), "backdrop": scene.backdrop}
    about |= {"distance": distance / unit, "near": 0.01 * scene.unit / unit}
    page = files(__package__) / "_page"
    parts = {name: (page / name.replace("_", ".")).read_text("utf-8") for name in _PARTS}
    spz = base64.b64encode(encode(path, moved(scene.gaussians, centre, unit))).decode()
    template = Template((page / "page.html").read_text("utf-8"))
    return template.substitute(parts, about=json.dumps(about, default=float), spz=spz).encode()
