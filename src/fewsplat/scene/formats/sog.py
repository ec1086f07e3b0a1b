"""PlayCanvas's SOG, version 2: `meta.json` and lossless WebP pictures with a pixel for each Gaussian."""

import io
import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.formats import _packing as pack
from fewsplat.scene.formats._clusters import codebook, palette
from fewsplat.scene.formats._frames import grain, moved, pulled_in, reframed
from fewsplat.scene.gaussians import Gaussians

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

SUFFIXES = ".sog", ".meta.json"
UNLISTED = (".meta.json",)  # it is read by its folder's name, and not written
META = "meta.json"
_TOP = 65535
_ACROSS = 64  # palette entries in a row of its picture
_MAX_META = 1 << 20


def _squeezed(means: Array) -> Array:
    return np.sign(means) * np.log1p(np.abs(means.astype(np.float64)))


def write(path: Path, scene: "Scene") -> bytes:
    if path.suffix.lower() != ".sog":
        raise InputError(f"{path} would be an unbundled SOG, which is only read; give a name that ends in .sog")
    g = pulled_in(path, scene.gaussians, 2**20 * grain(scene.gaussians))
    steps = np.ptp(_squeezed(g.means), axis=0) / _TOP * (1 + np.median(np.abs(g.means), axis=0))
    g, origin, unit = reframed(path, g, scene.origin, fits=steps.max() < grain(g) / 2)

    means = _squeezed(g.means)
    low, high = means.min(axis=0), means.max(axis=0)
    high = np.where(high > low, high, low + 1e-6)
    levels = np.rint(_TOP * (means - low) / (high - low)).astype(np.uint16)
    largest, others = pack.smallest_three(g.quats)
    (sizes, scales), (shades, colours) = codebook(g.log_scales), codebook(g.harmonics[:, 0])
    pixels = {
        "means_l": levels & 255,
        "means_u": levels >> 8,
        "quats": np.c_[pack.to_bytes(127.5 * others + 127.5), 252 + largest],
        "scales": scales,
        "sh0": np.c_[colours, pack.to_bytes(255 * pack.sigmoid(g.opacity_logits))],
    }
    meta: dict[str, Any] = {
        "version": 2,
        "asset": {"generator": "fewsplat", "offset": origin.tolist(), "unit": unit},
        "count": len(g),
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": sizes.tolist(), "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": shades.tolist(), "files": ["sh0.webp"]},
    }
    width = 4 * math.ceil(len(g) ** 0.5 / 4)
    files = {f"{name}.webp": _webp(values, width) for name, values in pixels.items()}
    if bands := g.harmonics.shape[1] - 1:
        # A palette of about 12 bytes a Gaussian keeps the file under an eighth of a PLY.
        size = min(len(g), _TOP + 1, max(_ACROSS, 4 * len(g) // bands))
        entries, labels = palette(g.harmonics[:, 1:].reshape(len(g), -1).clip(-1e6, 1e6), size)
        book, indices = codebook(entries)
        names = ["shN_centroids.webp", "shN_labels.webp"]
        meta["shN"] = {"count": len(entries), "bands": g.degree, "codebook": book.tolist(), "files": names}
        files[names[0]] = _webp(indices.reshape(-1, 3), _ACROSS * bands)
        files[names[1]] = _webp(np.c_[labels & 255, labels >> 8, 0 * labels], width)
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in (files | {META: json.dumps(meta).encode()}).items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return bundle.getvalue()


def _webp(values: Array, width: int) -> bytes:
    from PIL import Image

    grid = np.pad(values.astype(np.uint8), ((0, -len(values) % width), (0, 0)))
    file = io.BytesIO()
    picture = Image.fromarray(grid.reshape(-1, width, values.shape[1]))
    # Without `exact`, colours under zero alpha are altered. Slower methods save under 1% on such noisy pictures.
    picture.save(file, "WEBP", lossless=True, exact=True, quality=25, method=1)
    return file.getvalue()


def read(path: Path) -> tuple[Gaussians, Array]:
    if path.suffix.lower() == ".sog":
        with zipfile.ZipFile(path) as archive:
            size = path.stat().st_size
            if sum(member.file_size for member in archive.infolist()) > 16 * size + _MAX_META:
                raise ValueError("it is cut short: its index promises more than it holds")
            return _decode(path, archive.open, size)
    # Only files beside meta.json can be named by it.
    files = {file.name: file for file in path.parent.iterdir() if file.suffix.lower() == ".webp"}
    files[META] = path
    return _decode(path, lambda name: files[name].open("rb"), sum(f.stat().st_size for f in files.values()))


def _decode(path: Path, open_file: Callable[[str], IO[bytes]], size: int) -> tuple[Gaussians, Array]:
    from PIL import WebPImagePlugin

    def pixels(part: str, index: int, count: int) -> Array:
        name = meta[part]["files"][index]
        with open_file(name) as file:
            try:
                picture = WebPImagePlugin.WebPImageFile(file)
            except SyntaxError as error:
                raise ValueError(f"{name} is not a WebP picture") from error
            if not count <= picture.width * picture.height <= 4 * count + 4096:
                raise ValueError(f"{name} does not have the {count:,} pixels that {META} promises")
            return np.asarray(picture.convert("RGBA")).reshape(-1, 4)[:count]

    def looked_up(part: str, indices: Array) -> Array:
        return np.array(meta[part]["codebook"], np.float32)[indices[..., :3]]

    with open_file(META) as file:
        meta = dict(json.loads(file.read(_MAX_META)))
    if meta.get("version") != 2:
        raise InputError(f"{path} is SOG version {meta.get('version', 1)}; export it as version 2")
    count = int(meta["count"])
    pack.check_count(path, count, 16, size)
    low, high = (np.array(meta["means"][end], np.float64) for end in ("mins", "maxs"))
    levels = pixels("means", 0, count)[:, :3] + 256.0 * pixels("means", 1, count)[:, :3]
    means = low + (high - low) * levels / _TOP
    quats, colours = pixels("quats", 0, count), pixels("sh0", 0, count)
    harmonics = looked_up("sh0", colours[:, None])
    if "shN" in meta:
        bands = {1: 3, 2: 8, 3: 15}[meta["shN"]["bands"]]
        labels = pixels("shN", 1, count).view("<u2")[:, 0]
        entries = min(int(meta["shN"].get("count", int(labels.max()) + 1)), _TOP + 1)
        higher = looked_up("shN", pixels("shN", 0, entries * bands).reshape(entries, bands, 4))
        harmonics = np.concatenate([harmonics, higher[labels]], axis=1)
    g = Gaussians(
        np.sign(means) * np.expm1(np.abs(means)),
        pack.from_smallest_three(quats[:, 3] & 3, quats[:, :3] / 127.5 - 1),
        looked_up("scales", pixels("scales", 0, count)),
        pack.logit(colours[:, 3] / 255),
        harmonics,
    )
    asset = dict(meta.get("asset", {}))
    return moved(g, np.zeros(3), 1 / asset.get("unit", 1)), np.array(asset.get("offset", [0, 0, 0]), np.float64)
