"""A mesh with vertex colours, as PLY or OBJ."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.formats._plyfile import coloured, encode

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = ".mesh.ply", ".obj"


def write(path: Path, scene: "Scene") -> bytes | Iterator[bytes | memoryview]:
    from fewsplat.scene.formats._meshing import mesh
    from fewsplat.scene.formats._surface import surface_views

    if not scene.shots:
        raise InputError(f"{path} needs cameras to find the surface from; give the folder of a fit")
    photos, priors = surface_views(scene)
    if not any(prior.depth.any() for prior in priors):
        raise InputError(f"{path} would be empty: the scene's cameras see no solid surface")
    vertices, colours, triangles = mesh(photos, priors, scene.unit)
    if path.suffix.lower() == ".ply":
        return encode(coloured(vertices, colours), scene.origin, triangles)
    digits = max(0, 6 - int(np.log10(scene.unit)))
    points = _lines("v" + 3 * f" %.{digits}f" + 3 * " %.3f", np.c_[vertices + scene.origin, colours / 255])
    return chain(points, _lines("f %d %d %d", triangles + 1))


def _lines(pattern: str, rows: Array) -> Iterator[bytes]:
    """Many rows in each formatting call, where `np.savetxt` makes one for each."""
    for block in np.array_split(rows, len(rows) // 4096 + 1):
        yield f"{pattern}\n".encode() * len(block) % tuple(block.ravel().tolist())
