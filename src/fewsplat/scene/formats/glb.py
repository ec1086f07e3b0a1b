"""Binary glTF with KHR_gaussian_splatting. glTF has y up, so the scene is turned half round z."""

import json
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewsplat.raster.harmonics import DC
from fewsplat.scene.formats._packing import half_turned, sigmoid, unit_quats

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".glb",)
_KHR = "KHR_gaussian_splatting"
_FLOAT, _ARRAY_BUFFER, _POINTS = 5126, 34962, 0


def write(path: Path, scene: "Scene") -> list[bytes | memoryview]:
    g = half_turned(scene.gaussians, axis=2)
    srgb = (0.5 + DC * g.harmonics[:, 0]).clip(0, 1)
    attributes = {
        "POSITION": g.means,
        # Linear colour, for programs that do not know the extension and draw points.
        "COLOR_0": np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4),
        f"{_KHR}:ROTATION": np.roll(unit_quats(g.quats), -1, axis=1),
        f"{_KHR}:SCALE": np.exp(g.log_scales),
        f"{_KHR}:OPACITY": sigmoid(g.opacity_logits)[:, None],
    }
    for degree in range(g.degree + 1):
        for n in range(2 * degree + 1):
            attributes[f"{_KHR}:SH_DEGREE_{degree}_COEF_{n}"] = g.harmonics[:, degree**2 + n]
    arrays = [np.ascontiguousarray(values, "<f4") for values in attributes.values()]
    views, accessors, size = [], list[dict[str, Any]](), 0
    for index, array in enumerate(arrays):
        kind = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[array.shape[1]]
        views.append({"buffer": 0, "byteOffset": size, "byteLength": array.nbytes, "target": _ARRAY_BUFFER})
        accessors.append({"bufferView": index, "componentType": _FLOAT, "count": len(g), "type": kind})
        size += array.nbytes
    accessors[0] |= {"min": arrays[0].min(axis=0).tolist(), "max": arrays[0].max(axis=0).tolist()}
    primitive = {
        "attributes": {name: index for index, name in enumerate(attributes)},
        "mode": _POINTS,
        "extensions": {_KHR: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    document = {
        "asset": {"version": "2.0", "generator": "fewsplat"},
        "extensionsUsed": [_KHR],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "translation": (scene.origin * (-1, -1, 1) + 0.0).tolist()}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + size, len(text), b"JSON")
    return [head, text, struct.pack("<I4s", size, b"BIN\0"), *(array.data for array in arrays)]
