"""Binary PLY files: the standard 3DGS layout, and coloured point clouds."""

import logging
from pathlib import Path

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing
from fewsplat.scene.gaussians import Gaussians

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_OFFSET = "comment offset"  # followed by x y z, which are to be added to every position
_MAX_HEADER = 1 << 16


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i}" for i in range(count)]


def _write(path: Path, vertices: Array, origin: Array) -> None:
    names = {np.dtype(code): name for name, code in _TYPES.items()}
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"{_OFFSET} {' '.join(map(repr, origin.tolist()))}"] if origin.any() else []
    lines += [f"element vertex {len(vertices)}"]
    lines += [f"property {names[vertices.dtype[field]]} {field}" for field in vertices.dtype.names or ()]
    with replacing(path) as draft, draft.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        file.write(vertices.data)


def write_ply(path: Path, gaussians: Gaussians, origin: Array) -> None:
    """All 62 standard properties, since some viewers read no others; missing harmonics are zero."""
    g = gaussians
    values = np.zeros((len(g), 62), "<f4")
    values[:, :3], values[:, 6:9] = g.means, g.harmonics[:, 0]
    for c in range(3):
        values[:, 9 + 15 * c :][:, : g.harmonics.shape[1] - 1] = g.harmonics[:, 1:, c]
    values[:, 54], values[:, 55:58], values[:, 58:] = g.opacity_logits, g.log_scales, g.quats
    fields = ["x", "y", "z", "nx", "ny", "nz", *_numbered("f_dc", 3), *_numbered("f_rest", 45), "opacity"]
    fields += _numbered("scale", 3) + _numbered("rot", 4)
    _write(path, values.view([(field, "<f4") for field in fields])[:, 0], origin)


def write_points(path: Path, points: Array, normals: Array, colours: Array, origin: Array) -> None:
    """(N, 3) each: positions relative to `origin`, unit normals, and uint8 colours."""
    fields = [(name, "<f4") for name in ("x", "y", "z", "nx", "ny", "nz")] + [
        (c, "u1") for c in ("red", "green", "blue")
    ]
    _write(path, np.rec.fromarrays([*points.T, *normals.T, *colours.T], dtype=np.dtype(fields)), origin)


def read_ply(path: Path) -> tuple[Gaussians, Array]:
    """The Gaussians of any binary 3DGS file, and the offset of their positions."""
    vertices, origin = _read_vertices(path)
    fields = vertices.dtype.names or ()
    rest = _numbered("f_rest", sum(field.startswith("f_rest_") for field in fields))
    groups = (
        ["x", "y", "z"],
        _numbered("rot", 4),
        _numbered("scale", 3),
        ["opacity"],
        _numbered("f_dc", 3) + rest,
    )
    wanted = [field for group in groups for field in group]
    if missing := [field for field in wanted if field not in fields]:
        raise InputError(
            f"{path} is not a Gaussian splat: it has no {missing[0]}; give a 3DGS .ply or a fit's folder"
        )
    if len(rest) not in (0, 9, 24, 45):
        raise InputError(f"{path} has {len(rest)} f_rest values; export it with harmonics of degree 0 to 3")
    values = np.stack([vertices[field] for field in wanted], axis=1, dtype=np.float32)
    values[:, 10] = values[:, 10].clip(-40, 40)  # opacities of exactly 0 and 1 are written as infinite logits
    if not (finite := np.isfinite(values).all(axis=1)).all():
        logging.getLogger(__name__).warning(
            "Left out %d Gaussians of %s that are not finite", (~finite).sum(), path
        )
        values = values[finite]
    means, quats, scales, opacities, base, higher = np.split(values, [3, 7, 10, 11, 14], axis=1)
    harmonics = np.concatenate([base[:, None], higher.reshape(len(values), 3, len(rest) // 3).mT], axis=1)
    bands = next(k for k in (1, 4, 9, 16) if not harmonics[:, k:].any())
    return Gaussians(means, quats, scales, opacities[:, 0], harmonics[:, :bands]), origin


def _read_vertices(path: Path) -> tuple[Array, Array]:
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER)
    try:
        start = head.index(b"\n", head.index(b"end_header")) + 1
        lines = head[:start].decode("ascii", "replace").splitlines()
        words = [line.split() for line in lines if not line.startswith(("comment", "obj_info"))]
        if (
            words[0] != ["ply"]
            or words[1][1] != "binary_little_endian"
            or words[2][:2] != ["element", "vertex"]
        ):
            raise ValueError("not binary little-endian with vertices first")
        last = next(i for i, line in enumerate(words[3:], 3) if line[0] != "property")
        layout = np.dtype(
            [(name, np.dtype(_TYPES.get(kind, kind)).newbyteorder("<")) for _, kind, name in words[3:last]]
        )
        if any(layout[field].kind not in "iuf" for field in layout.names or ()):
            raise ValueError("a property is not a number")
        count = int(words[2][2])
        offset = next((line.split()[2:] for line in lines if line.startswith(_OFFSET)), [0, 0, 0])
        origin = np.array(offset, np.float64).reshape(3)
    except (ValueError, IndexError, TypeError, StopIteration) as error:
        raise InputError(
            f"{path} is not a standard binary PLY ({error}); export it as an uncompressed 3DGS .ply"
        ) from error
    if count < 0 or path.stat().st_size < start + count * layout.itemsize:
        raise InputError(
            f"{path} is cut short: its header promises {count} vertices; copy or export it again"
        )
    return np.fromfile(path, layout, count, offset=start), origin
