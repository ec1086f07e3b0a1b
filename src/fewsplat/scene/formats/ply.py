"""The standard 3DGS PLY. PlayCanvas's compressed PLY is read too."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.harmonics import DC
from fewsplat.runtime.errors import InputError
from fewsplat.scene.formats._packing import from_smallest_three, logit
from fewsplat.scene.formats._plyfile import decode, encode
from fewsplat.scene.gaussians import Gaussians

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".ply",)
_CHUNK = 256


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i}" for i in range(count)]


def write(path: Path, scene: "Scene") -> Iterator[bytes | memoryview]:
    """All 62 standard properties, since some viewers read no others; missing harmonics are zero."""
    g = scene.gaussians
    values = np.zeros((len(g), 62), "<f4")
    values[:, :3], values[:, 6:9] = g.means, g.harmonics[:, 0]
    for c in range(3):
        values[:, 9 + 15 * c :][:, : g.harmonics.shape[1] - 1] = g.harmonics[:, 1:, c]
    values[:, 54], values[:, 55:58], values[:, 58:] = g.opacity_logits, g.log_scales, g.quats
    fields = ["x", "y", "z", "nx", "ny", "nz", *_numbered("f_dc", 3), *_numbered("f_rest", 45), "opacity"]
    fields += _numbered("scale", 3) + _numbered("rot", 4)
    return encode(values.view([(field, "<f4") for field in fields])[:, 0], scene.origin)


def read(path: Path) -> tuple[Gaussians, Array]:
    elements, origin = decode(path)
    vertices = elements["vertex"]
    fields = vertices.dtype.names or ()
    if "packed_position" in fields:
        return _unpack(path, elements), origin
    groups = "xyz", _numbered("rot", 4), _numbered("scale", 3), ["opacity"], _numbered("f_dc", 3)
    if missing := [field for group in groups for field in group if field not in fields]:
        raise InputError(
            f"{path} is not a Gaussian splat but a point cloud or a mesh: it has no {missing[0]}; "
            "give a 3DGS .ply or a fit's folder"
        )
    means, quats, scales, opacities, base = (_columns(vertices, group) for group in groups)
    harmonics = np.concatenate([base[:, None], _higher(path, vertices)], axis=1)
    return Gaussians(means, quats, scales, opacities[:, 0], harmonics), origin


def _columns(records: Array, names: Sequence[str]) -> Array:
    table = np.empty((len(records), len(names)), np.float32)
    for column, name in zip(table.T, names, strict=True):
        column[:] = records[name]
    return table


def _higher(path: Path, records: Array) -> Array:
    """(N, K - 1, 3), from a file's reds, then greens, then blues."""
    count = sum(field.startswith("f_rest_") for field in records.dtype.names or ())
    if count not in (0, 9, 24, 45):
        raise InputError(f"{path} has {count} f_rest values; export it with harmonics of degree 0 to 3")
    return _columns(records, _numbered("f_rest", count)).reshape(len(records), 3, count // 3).mT


def _unpack(path: Path, elements: dict[str, Array]) -> Gaussians:
    """Values are bit fields between bounds that each chunk of Gaussians shares."""
    vertices, chunks = elements["vertex"], elements["chunk"]
    owners = np.arange(len(vertices)) // _CHUNK

    def fractions(name: str, *widths: int) -> Array:
        shifts, tops = sum(widths) - np.cumsum(widths), 2 ** np.array(widths) - 1
        return (vertices[f"packed_{name}"][:, None] >> shifts & tops) / tops

    def between(shares: Array, names: Sequence[str]) -> Array:
        low, high = (_columns(chunks, [f"{end}_{name}" for name in names])[owners] for end in ("min", "max"))
        return low + (high - low) * shares

    colours, opacities = np.split(fractions("color", 8, 8, 8, 8), [3], axis=1)
    if "min_r" in (chunks.dtype.names or ()):
        colours = between(colours, "rgb")
    levels = _higher(path, elements.get("sh", vertices))
    return Gaussians(
        between(fractions("position", 11, 10, 11), "xyz"),
        from_smallest_three(vertices["packed_rotation"] >> 30, 2 * fractions("rotation", 10, 10, 10) - 1),
        between(fractions("scale", 11, 10, 11), ["scale_x", "scale_y", "scale_z"]),
        logit(opacities[:, 0]),
        np.concatenate([(colours[:, None] - 0.5) / DC, (levels + 0.5) / 32 - 4], axis=1, dtype=np.float32),
    )
