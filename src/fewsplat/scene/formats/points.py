"""A coloured point cloud: the splat's depth from each camera, fused."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fewsplat.geometry.arrays import Array
from fewsplat.raster.harmonics import DC
from fewsplat.runtime.files import replacing
from fewsplat.scene.formats._packing import to_bytes
from fewsplat.scene.formats._plyfile import coloured, encode

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".points.ply",)


def write(path: Path, scene: "Scene") -> Iterator[bytes | memoryview]:
    """A scene without cameras gives the centres of the Gaussians that are at least a tenth opaque."""
    from fewsplat.depth.fuse import fuse
    from fewsplat.scene.formats._surface import surface_views

    if not scene.shots:
        g = scene.foreground[scene.foreground.opacity_logits > -2.2]
        return encode(coloured(g.means, to_bytes(255 * (0.5 + DC * g.harmonics[:, 0]))), scene.origin)
    points, normals, colours = fuse(*surface_views(scene))
    return encode(coloured(points, colours, normals), scene.origin)


def write_points(path: Path, points: Array, normals: Array, colours: Array, origin: Array) -> None:
    """(N, 3) each: positions relative to `origin`, unit normals, and uint8 colours."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(encode(coloured(points, colours, normals), origin))
