"""Training scenes from the user's folders of photos and dense depth."""

import hashlib
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from fewsplat.capture.decode import read_photo
from fewsplat.capture.folder import child, entries, find_photos
from fewsplat.capture.sensor import find_depth_files, placed, read_sensor, resampled
from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.depth.completion.cells import grid_size
from fewsplat.depth.completion.learn.examples import HEIGHT, WIDTH, Sample, Scenes
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track

_IN_MEMORY = 2000  # frames, of about half a megabyte each
_READ_SIZE, _FEWEST = 1024, 500


def from_folders(root: Path, settings: SensorSettings) -> tuple[Scenes, str]:
    """Random pieces of the frames in `root` or its subfolders, and a digest of those frames."""
    pairs = []
    for folder in (root, *entries(root)):
        if child(folder, "images").is_dir() and child(folder, "depth").is_dir() and (photos := find_photos(folder)):
            pairs += [
                (photos[name], path) for name, path in find_depth_files(list(photos), child(folder, "depth")).items()
            ]
    if not pairs:
        raise InputError(
            f"{root} holds no frames; give a folder with images/ and depth/, a folder of those, or procedural"
        )

    @lru_cache(_IN_MEMORY)
    def frame(index: int) -> tuple[Array, Array]:
        """At the scale at which completion would see it."""
        photo = read_photo(pairs[index][0], pairs[index][0].name, _READ_SIZE)
        depth = placed(read_sensor(pairs[index][1], photo, settings), photo)
        width, height = grid_size(photo.camera.width, photo.camera.height, 1)
        size = max(2 * width, WIDTH), max(2 * height, HEIGHT)
        if np.count_nonzero(depth) < _FEWEST:
            raise InputError(f"{pairs[index][1]} has under {_FEWEST} measured pixels, too few to learn from; remove it")
        return cv2.resize(photo.pixels, size, interpolation=cv2.INTER_AREA), resampled(depth, *size)

    digest = hashlib.sha256()
    for index in track(range(len(pairs)), "Reading frames", len(pairs)):
        digest.update(b"".join(each.tobytes() for each in frame(index)))

    def draw(rng: np.random.Generator, _: int) -> Sample:
        pixels, depth = frame(int(rng.integers(len(pairs))))
        middle = np.array(divmod(rng.choice(np.flatnonzero(depth)), depth.shape[1]))
        top, left = np.clip(middle - (HEIGHT // 2, WIDTH // 2), 0, np.subtract(depth.shape, (HEIGHT, WIDTH)))
        piece = slice(top, top + HEIGHT), slice(left, left + WIDTH)
        return Sample(pixels[piece], depth[piece])

    return draw, digest.hexdigest()[:16]
