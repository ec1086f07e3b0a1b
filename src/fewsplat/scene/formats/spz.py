"""Niantic's SPZ, in its specified axes: right, up, back. Versions 2 to 4 are read, and 3 is written."""

import gzip
import logging
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.formats import _packing as pack
from fewsplat.scene.formats._frames import grain, pulled_in, reframed
from fewsplat.scene.gaussians import Gaussians

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = (".spz",)
_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, degree, fractional bits, flags, streams
_MAGIC = b"NGSP"
_TOP = 2**23 - 2  # of a 24-bit position, less room for rounding
_SMALLEST, _LARGEST = np.exp(-10), np.exp(255 / 16 - 10)
_COLOUR_SCALE = 0.15
_BUDGET = 30  # bytes a Gaussian: under an eighth of a PLY's
_BLOCK = 1 << 20


def write(path: Path, scene: "Scene") -> bytes:
    g = scene.gaussians
    fine, middle = grain(g), np.abs(np.median(g.means, axis=0)).max()
    within = np.abs(g.means).max(axis=1) < _reach(fine)
    fits = fine > 8 * _SMALLEST and middle < _reach(fine) / 2 and (np.exp(g.log_scales[within]) < _LARGEST).all()
    return encode(path, reframed(path, g, scene.origin, fits)[0])


def _reach(fine: float) -> float:
    """How far positions can go, in steps of at most a quarter of a fine Gaussian."""
    return _TOP * min(1, 2.0 ** np.floor(np.log2(fine / 4)))


def encode(path: Path, g: Gaussians) -> bytes:
    """The file of Gaussians whose bulk is within the format's range."""
    fine = grain(g)
    g = pulled_in(path, g, _reach(fine) - np.abs(np.median(g.means, axis=0)).max(), _LARGEST)
    g = pack.half_turned(g, axis=0)
    bits = max(12, int(np.ceil(np.log2(64 / fine))))
    bits = max(0, min(bits, 30, int(np.log2(_TOP / max(np.abs(g.means).max(), 1e-9)))))
    positions = np.rint(g.means * 2.0**bits).astype("<i4", order="C").view(np.uint8).reshape(-1, 4)[:, :3]
    largest, others = pack.smallest_three(np.roll(g.quats, -1, axis=1))
    fields = np.rint(511 * np.abs(others)).astype(np.int64) | (others < 0) << 9
    rotations = largest << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2]
    colours, higher = 255 * (_COLOUR_SCALE * g.harmonics[:, 0] + 0.5), 128 * g.harmonics[:, 1:] + 128
    pack.warn_of_clipping(path, colours, higher)
    levels = 255 * pack.sigmoid(g.opacity_logits), colours, 16 * (g.log_scales + 10)
    parts = positions, *map(pack.to_bytes, levels), rotations.astype("<u4")
    head = _HEADER.pack(_MAGIC, 3, len(g), g.degree, bits, 0, 0)
    return gzip.compress(b"".join([head, *(part.tobytes() for part in (*parts, _thin(higher)))]), 6, mtime=0)


def _thin(levels: Array) -> Array:
    """Harmonics as bytes, in the finest steps that leave the file within its budget."""
    sample = levels[:: len(levels) // 10_000 + 1]
    for step in (1, 2, 4, 8, 16):
        size = len(zlib.compress(pack.to_bytes(np.rint(sample / step) * step).tobytes()))
        if size <= (_BUDGET - 17) * len(sample):  # the other fields take about 17 bytes
            break
    return pack.to_bytes(np.rint(levels / step) * step)


def read(path: Path) -> tuple[Gaussians, Array]:
    with path.open("rb") as file:
        plain = file.read(4) == _MAGIC
        file.seek(0)
        stream: BinaryIO | BufferedIOBase = file if plain else gzip.GzipFile(fileobj=file)
        magic, version, count, degree, bits, flags, streams = _HEADER.unpack(_take(stream, _HEADER.size))
        if magic != _MAGIC or degree > 4 or bits > 30:
            raise ValueError("it has no SPZ header")
        if version not in ((4,) if plain else (2, 3)):
            raise InputError(f"{path} is SPZ version {version}; export it as version 2, 3 or 4")
        widths = np.array([9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)])
        pack.check_count(path, count, int(widths.sum()), path.stat().st_size)
        if plain:
            body = _take_zstd(file, streams, count * int(widths.sum()))
        else:
            body = _take(stream, count * int(widths.sum()))
            stream.read(_BLOCK)  # gzip checks its sum on reaching the end
    if degree == 4:
        logging.getLogger(__name__).warning("Left out the harmonics of degree 4 in %s", path)
    if flags & 1:
        logging.getLogger(__name__).warning("%s was trained with antialiasing, and is drawn without", path)
    parts = np.split(np.frombuffer(body, np.uint8), count * widths.cumsum()[:-1])
    return pack.half_turned(_decode(count, bits, parts), axis=0), np.zeros(3)


def _decode(count: int, bits: int, parts: list[Array]) -> Gaussians:
    positions, alphas, colours, scales, rotations, higher = parts
    wide = np.pad(positions.reshape(count, 3, 3), ((0, 0), (0, 0), (1, 0))).view("<i4")[..., 0]
    if len(rotations) == 3 * count:
        quats = pack.from_smallest_three(np.full(count, 3), (rotations.reshape(-1, 3) / 127.5 - 1) * 2**0.5)
    else:
        words = rotations.view("<u4")
        fields = words[:, None] >> np.array([20, 10, 0])
        quats = pack.from_smallest_three(words >> 30, (fields & 511) / np.where(fields & 512, -511, 511))
    base = (colours.reshape(-1, 1, 3) / np.float32(255) - 0.5) / _COLOUR_SCALE
    higher = higher.reshape(count, len(higher) // max(3 * count, 1), 3)[:, :15] / np.float32(128) - 1
    return Gaussians(
        (wide >> 8) / 2.0**bits,
        np.roll(quats, 1, axis=1),
        scales.reshape(-1, 3) / 16 - 10,
        pack.logit(alphas / 255),
        np.concatenate([base, higher], axis=1),
    )


def _take(stream: BinaryIO | BufferedIOBase, size: int) -> bytearray:
    """Block by block, so that memory follows what the file holds and not what it claims."""
    data = bytearray()
    while len(data) < size:
        if not (block := stream.read(min(_BLOCK, size - len(data)))):
            raise ValueError("it is cut short")
        data += block
    return data


def _take_zstd(file: BinaryIO, streams: int, size: int) -> bytearray:
    """Version 4: a table of 16 bytes a stream, then the same arrays, each a zstd frame."""
    import zstandard

    file.seek(int.from_bytes(file.read(4), "little") + 16 * streams)
    try:
        return _take(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), size)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
