"""The CPU kernels in order, with the buffers between them."""

import math
from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import padded, zeros
from fewsplat.kernels.threads import run
from fewsplat.raster.cpu.binning import allot, scatter, sort
from fewsplat.raster.cpu.blend import blend, blend_backward
from fewsplat.raster.cpu.layout import CHUNK, TILE
from fewsplat.raster.cpu.project import project, project_backward
from fewsplat.raster.footprint import HEAD
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.runtime.threads import thread_count

MAX_PAIRS = 2**31 - 2**10  # places in the lists are 32-bit, and a batch reads past the last


class Buffers:
    """Named arrays that are kept between calls and grow when a call needs more."""

    def __init__(self) -> None:
        self._held: dict[str, Array] = {}

    def __call__(self, name: str, *shape: int, dtype: Any = np.float32) -> Array:
        """An array that holds whatever its last user left, or zeros."""
        size = math.prod(shape)
        if name not in self._held or len(self._held[name]) < size:
            self._held[name] = zeros(size + size // 4, dtype)
        return self._held[name][:size].reshape(shape)


def chunks(count: int) -> int:
    """How many jobs `count` Gaussians make."""
    return -(-count // CHUNK)


def check_pairs(pairs: int) -> int:
    if pairs > MAX_PAIRS:
        raise MemoryError(f"the view's tiles hold {pairs:,} Gaussians in all")
    return pairs


class Rasteriser:
    """Draws one view at a time. What it returns is overwritten by the next `forward`."""

    seen: Array
    """After `forward`: for each sixteen Gaussians, a bit for each one that reached the image."""

    def __init__(self, activated: bool = False) -> None:
        self._activated = activated
        self._buffer = Buffers()

    def forward(self, splats: Splats, count: int, frustum: Frustum) -> Array:
        """(C + 2, H, W) planes, padded to whole tiles: the features, depth times alpha, and alpha."""
        buffer, camera = self._buffer, frustum.camera
        channels, capacity, jobs = len(splats.features) + 1, padded(count), chunks(count)
        height, width = padded(camera.height, TILE), padded(camera.width, TILE)
        tiles = height * width // TILE**2
        self._inputs = splats, count, self._activated, frustum.packed
        self._scratch = buffer("scratch", thread_count(), (channels + 3) * TILE**2)

        self.records = records = buffer("records", capacity, padded(HEAD + channels))
        spans, depths = buffer("spans", 2, capacity, dtype=np.int32), buffer("depths", capacity)
        self.seen = seen = buffer("seen", capacity // LANES, dtype=np.int32)
        tally = buffer("tally", jobs, height // TILE, width // TILE, dtype=np.int32)
        run(project, jobs, *self._inputs, records, spans, depths, seen, tally, self._scratch)

        starts, job_slots = buffer("starts", tiles + 1, dtype=np.int64), np.empty(jobs + 1, np.int64)
        allot(tally.reshape(jobs, tiles), starts, job_slots)
        pairs = check_pairs(int(starts[-1]))
        self._slots = slots = buffer("slots", len(seen) + 1, dtype=np.int64)
        self._owners = owners = buffer("owners", pairs, dtype=np.int32)
        entries, touched = buffer("entries", pairs, dtype=np.int64), buffer("touched", pairs, dtype=np.int64)
        keys, slots[-1] = depths.view(np.int32), pairs
        run(scatter, jobs, count, spans, keys, seen, tally, starts, job_slots, slots, owners, entries)
        run(sort, tiles, starts, owners, entries, touched)

        image = buffer("image", channels + 1, height, width)
        self._blended = starts, entries, records, touched, image
        run(blend(channels), tiles, *self._blended, self._scratch)
        return image

    def backward(self, d_image: Array, d_splats: Splats) -> Array:
        """Write the last `forward`'s gradients, and return that of the pose's top three rows.

        `d_image` must be zero in the padding. Where none of sixteen Gaussians was seen, `d_splats` is left alone.
        """
        d_pairs = self._buffer("d_pairs", len(self._owners), self.records.shape[1])
        tiles, jobs = d_image[0].size // TILE**2, chunks(self._inputs[1])
        run(blend_backward(len(d_image) - 1), tiles, *self._blended, d_image, d_pairs, self._scratch)
        d_pose = self._buffer("d_pose", jobs, LANES)
        lists = self.seen, self._slots, self._owners
        run(project_backward, jobs, *self._inputs, *lists, d_pairs, d_splats, d_pose, self._scratch)
        summed = d_pose.sum(axis=0, dtype=np.float64)
        return np.column_stack([summed[:9].reshape(3, 3), summed[9:12]])
