"""The plain composition: a photo is the blended colour over a background, times that photo's own gains."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, total
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import TILE
from fewsplat.raster.cpu.rasteriser import Buffers
from fewsplat.train.adam import PhotoValues
from fewsplat.train.view import View


@kernel
def _compose(queue: Array, image: Array, gains: Array, background: Array, colour: Array) -> None:
    band, plane = TILE * image.shape[2], image[0].size
    for job in jobs(queue):
        for c in range(3):
            for i in range(job * band, (job + 1) * band, LANES):
                clear = 1.0 - load(image, (len(image) - 1) * plane + i)
                store(colour, c * plane + i, gains[c] * load(image, c * plane + i) + background[c] * clear)


@kernel
def _compose_backward(
    queue: Array, image: Array, gains: Array, background: Array, d_image: Array, d_gains: Array
) -> None:
    band, plane = TILE * image.shape[2], image[0].size
    for job in jobs(queue):
        for c in range(3):
            d_gain = floats(0.0)
            for i in range(job * band, (job + 1) * band, LANES):
                d_colour, alpha = load(d_image, c * plane + i), (len(image) - 1) * plane + i
                d_gain += d_colour * load(image, c * plane + i)
                store(d_image, c * plane + i, gains[c] * d_colour)
                store(d_image, alpha, (load(d_image, alpha) if c else floats(0.0)) - background[c] * d_colour)
            d_gains[job, c] = total(d_gain)


class Exposure:
    """Exposure and white balance for each photo, as log gains that average zero over the photos.

    The background is drawn at random for each step, so a surface can only match its photo by being opaque.
    """

    def __init__(self, log_gains: Array, rate: float) -> None:
        self.parameters = PhotoValues(len(log_gains), 3)
        self.parameters.values[:] = log_gains
        self._rate = rate
        self._buffer = Buffers()

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array:
        gains = np.exp(self.parameters.values[view.photo]).astype(np.float32)
        self._inputs = image, gains, random.random(3, np.float32)
        colour = self._buffer("colour", 3, *image.shape[1:])
        run(_compose, image.shape[1] // TILE, *self._inputs, colour)
        return colour

    def backward(self, view: View, d_image: Array) -> None:
        d_gains = np.empty((d_image.shape[1] // TILE, 3))
        run(_compose_backward, len(d_gains), *self._inputs, d_image, d_gains)
        self.parameters.update(view.photo, d_gains.sum(axis=0) * self._inputs[1], self._rate)
        self.parameters.values -= self.parameters.values.mean(axis=0)

    def gpu(self, card: Any) -> Any:
        from fewsplat.train.gpu.exposure import GpuExposure

        return GpuExposure(card, self.parameters, self._rate)


def measure_gains(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> Array:
    """(V, 3) log gains to start from: the median ratios of the colours of points that two photos see."""
    count, cameras = len(photos), [photo.camera for photo in photos]
    normal, sums, axes = 1e-3 * np.eye(count), np.zeros((count, 3)), np.eye(count)
    for i, (photo, prior) in enumerate(zip(photos, priors, strict=True)):
        trust = prior.trust[::4, ::4]
        # A sparse sensor verifies too few. Its completed depth serves where the other photo's agrees with it.
        least = VERIFIED if np.mean(trust == VERIFIED) > 0.02 else PROPOSED
        y, x = (4 * index for index in np.nonzero(trust >= least))
        points = photo.camera.unproject(np.stack([x, y], axis=1) + 0.5, prior.depth[y, x])
        for j in neighbours(cameras, i, 4, 1.0):
            inside, at, depth = sightings(cameras[j], points)
            same = np.abs(priors[j].depth[at] - depth) < 0.01 * depth
            if same.sum() >= 50:
                ratios = (photo.pixels[y[inside], x[inside]][same] + 1.0) / (photos[j].pixels[at][same] + 1.0)
                normal += same.sum() * np.outer(axes[i] - axes[j], axes[i] - axes[j])
                sums += same.sum() * np.outer(axes[i] - axes[j], np.median(np.log(ratios), axis=0))
    return np.linalg.solve(normal, sums)


def predictable_part(log_gains: Array, cameras: Sequence[Camera]) -> tuple[Array, float]:
    """The part of each photo's gains that its neighbours' foretell, and how far they can be believed, 0 to 1.

    Automatic exposure follows the viewpoint. That part belongs in view-dependent colour, where new views get it too.
    """
    poses = np.array([[*camera.centre, *camera.rotation[2]] for camera in cameras])
    weights = 1 / (np.linalg.norm(poses[:, None] - poses, axis=2) + 1e-3) ** 4
    np.fill_diagonal(weights, 0)
    foretold = weights @ log_gains / weights.sum(axis=1, keepdims=True)
    foretold -= foretold.mean(axis=0)
    belief = float(np.clip(np.sum(foretold * log_gains) / (np.sum(foretold**2) + 1e-12), 0, 1))
    return belief * foretold, belief
