"""The PLY container: named elements, each a table of numbers."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewsplat.geometry.arrays import Array

_CODES = "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"
_NAMES = dict(zip(_CODES, ("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), strict=True))
_TYPES = {name: code for code in _CODES for name in (_NAMES[code], np.dtype(code).name)}
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_OFFSET = "comment offset"  # followed by x y z, which are to be added to every position
_MAX_HEADER = 1 << 16


def encode(vertices: Array, origin: Array, triangles: Array | None = None) -> Iterator[bytes | memoryview]:
    """A binary file of little-endian records and, for a mesh, (F, 3) vertex numbers."""
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"{_OFFSET} {' '.join(map(repr, origin.tolist()))}"] if origin.any() else []
    lines += [f"element vertex {len(vertices)}"]
    lines += [f"property {_NAMES[vertices.dtype[name].str[1:]]} {name}" for name in vertices.dtype.names or ()]
    if triangles is not None:
        lines += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
    yield "\n".join([*lines, "end_header\n"]).encode()
    yield vertices.data
    if triangles is not None:
        faces = np.empty(len(triangles), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, triangles
        yield faces.data


def coloured(points: Array, colours: Array, normals: Array | None = None) -> Array:
    """Vertex records of (N, 3) positions, uint8 colours and perhaps normals."""
    columns = [*points.T, *([] if normals is None else normals.T)]
    fields = [(name, "<f4") for name in ("x", "y", "z", "nx", "ny", "nz")[: len(columns)]]
    fields += [(name, "u1") for name in ("red", "green", "blue")]
    return np.rec.fromarrays([*columns, *colours.T], dtype=np.dtype(fields))


def decode(path: Path) -> tuple[dict[str, Array], Array]:
    """The elements before any that holds lists, as records, and the offset of the positions."""
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER)
        if not head.startswith(b"ply") or b"\nend_header" not in head:
            raise ValueError("it has no PLY header")
        start = head.index(b"\n", head.index(b"\nend_header") + 1) + 1
        lines = head[:start].decode("ascii", "replace").split("\n")
        encoding, layouts = _layouts([line.split() for line in lines if line.strip()])
        file.seek(start)
        left, elements = path.stat().st_size - start, {}
        text = io.TextIOWrapper(file, "ascii") if encoding == "ascii" else None
        for name, count, fields in layouts:
            layout = np.dtype([(field, _ORDERS[encoding] + code) for field, code in fields])
            left -= count * (2 * len(fields) - 1 if text else layout.itemsize)
            if left >= 0 and text and count:
                elements[name] = np.loadtxt(text, layout, max_rows=count, ndmin=1)
            elif left >= 0 and count >= 0:
                elements[name] = np.fromfile(file, layout, count)
            if name not in elements or len(elements[name]) != count:
                raise ValueError(f"it is cut short: its header promises {count:,} rows of {name}")
    offset = next((line.split()[2:] for line in lines if line.startswith(_OFFSET + " ")), [])
    try:
        return elements, np.array(offset, np.float64).reshape(3)
    except ValueError:  # none, or another program's comment
        return elements, np.zeros(3)


def _layouts(lines: list[list[str]]) -> tuple[str, list[tuple[str, int, list[tuple[str, str]]]]]:
    encoding, layouts = "", list[tuple[str, int, list[tuple[str, str]]]]()
    for words in lines:
        match words:
            case ["format", kind, _] if kind in _ORDERS:
                encoding = kind
            case ["element", name, count]:
                layouts.append((name, int(count), []))
            case ["property", "list", *_]:
                layouts.pop()
                break
            case ["property", kind, name] if kind in _TYPES and layouts:
                layouts[-1][2].append((name, _TYPES[kind]))
            case ["ply" | "comment" | "obj_info" | "end_header", *_]:
                pass
            case _:
                raise ValueError(f"its header has the line {' '.join(words)[:60]!r}")
    if not encoding:
        raise ValueError("its header names no format")
    return encoding, [layout for layout in layouts if layout[2]]
