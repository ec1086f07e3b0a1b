"""Small copies of a fit's photos and their trust, kept beside the scene for the viewer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.tensors import read_tensors, write_tensors
from fewsplat.viewer.pictures import as_jpeg, shrunk

PREVIEWS_FILE = "previews.safetensors"
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Preview:
    pixels: Array  # (H, W, 3) uint8
    trust: Array  # (H, W) uint8


def previews_of(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> dict[str, Preview]:
    """By the photos' names."""
    return {
        photo.name: Preview(shrunk(photo.pixels), shrunk(prior.trust, cv2.INTER_NEAREST_EXACT))
        for photo, prior in zip(photos, priors, strict=True)
    }


def write_previews(path: Path, previews: dict[str, Preview]) -> None:
    files = {f"{i}.jpg": as_jpeg(preview.pixels) for i, preview in enumerate(previews.values())}
    files |= {f"{i}.png": cv2.imencode(".png", preview.trust)[1] for i, preview in enumerate(previews.values())}
    write_tensors(path, _VERSION, files, list(previews))


def read_previews(path: Path) -> dict[str, Preview]:
    """None, if there is no such file."""
    if not path.is_file():
        return {}
    files, names = read_tensors(path, _VERSION)
    previews = {}
    for i, name in enumerate(names):
        empty = np.zeros(1, np.uint8)
        pixels = cv2.imdecode(files.get(f"{i}.jpg", empty), cv2.IMREAD_COLOR)
        trust = cv2.imdecode(files.get(f"{i}.png", empty), cv2.IMREAD_GRAYSCALE)
        if pixels is None or trust is None or trust.max() > VERIFIED:
            raise InputError(f"{path} is damaged; delete it, or fit the scene again")
        previews[name] = Preview(pixels[..., ::-1], trust)
    return previews
