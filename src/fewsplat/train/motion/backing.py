"""The composition of a recording: what moves, over a picture of the background that is drawn only once."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, where
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import TILE
from fewsplat.raster.cpu.rasteriser import Buffers
from fewsplat.scene.scene import Scene
from fewsplat.train.adam import PhotoValues
from fewsplat.train.view import View


@kernel
def _over(queue: Array, image: Array, gains: Array, behind: Array, solid: Array, noise: Array, colour: Array) -> None:
    band, plane = TILE * image.shape[2], solid.size
    for job in jobs(queue):
        for i in range(job * band, (job + 1) * band, LANES):
            clear = 1.0 - load(image, (len(image) - 1) * plane + i)
            for c in range(3):
                back = where(load(solid, i) > 0.0, noise[c], load(behind, c * plane + i))
                store(colour, c * plane + i, gains[c] * (load(image, c * plane + i) + back * clear))


@kernel
def _over_backward(
    queue: Array, image: Array, gains: Array, behind: Array, solid: Array, noise: Array, d_image: Array
) -> None:
    band, plane = TILE * image.shape[2], solid.size
    for job in jobs(queue):
        for i in range(job * band, (job + 1) * band, LANES):
            d_alpha = floats(0.0)
            for c in range(3):
                d_colour = gains[c] * load(d_image, c * plane + i)
                d_alpha -= d_colour * where(load(solid, i) > 0.0, noise[c], load(behind, c * plane + i))
                store(d_image, c * plane + i, d_colour)
            store(d_image, (len(image) - 1) * plane + i, d_alpha)


class Backing:
    """Behind a verified moving surface the background is a random colour, so the surface must be opaque."""

    depths: list[Array]  # (H, W) for each camera, in units of the scene; infinite where there is no background

    stills: list[Array]  # (H, W, 3) uint8: each plate, with the background's render where it is masked

    def __init__(self, background: Scene, plates: Sequence[Photo]) -> None:
        self.parameters = PhotoValues(0, 0)
        self.gains = np.array([shot.gain for shot in background.shots], np.float32)
        self.depths, self.stills, self._colours, self._buffer = [], [], [], Buffers()
        for shot, plate in zip(background.shots, plates, strict=True):
            planes = background.renderer.planes(shot.camera.rebased(background.origin))
            self._colours.append(planes[:3].copy())
            depth, alpha = planes[-2:, : shot.camera.height, : shot.camera.width]
            drawn = (255 * background.render(shot.camera).colour * shot.gain + 0.5).clip(0, 255).astype(np.uint8)
            self.stills.append(
                plate.pixels if plate.mask is None else np.where(plate.mask[..., None], plate.pixels, drawn)
            )
            far = np.full_like(depth, np.inf)
            self.depths.append(np.divide(depth / np.float32(background.unit), alpha, out=far, where=alpha > 0.5))

    @property
    def walls(self) -> Sequence[Array]:
        """For `Moving`. Beside an edge, a Gaussian behind the nearer side still shows past it."""
        return [cv2.dilate(depth, np.ones((3, 3), np.uint8)) for depth in self.depths]

    def error(self, image: Array, view: View, pixels: Array) -> Array:
        """(H, W): the mean difference, in levels, of `pixels` from the planes over the background."""
        colour = (image[:3] + (1 - image[-1]) * self._colours[view.photo])[:, : len(pixels), : pixels.shape[1]]
        return np.abs(255 * self.gains[view.photo][:, None, None] * colour - pixels.transpose(2, 0, 1)).mean(axis=0)

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array:
        noise = random.random(3, np.float32)
        self._inputs = image, self.gains[view.photo], self._colours[view.photo], view.depth, noise
        colour = self._buffer("colour", 3, *image.shape[1:])
        run(_over, image.shape[1] // TILE, *self._inputs, colour)
        return colour

    def backward(self, view: View, d_image: Array) -> None:
        run(_over_backward, d_image.shape[1] // TILE, *self._inputs, d_image)
