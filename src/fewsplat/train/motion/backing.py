"""The composition of a recording: what moves, over each camera's picture of the background."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.capture.rig.recording import Frame
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import load, padded, store, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import TILE
from fewsplat.raster.cpu.rasteriser import Buffers
from fewsplat.scene.scene import Scene
from fewsplat.train.adam import PhotoValues
from fewsplat.train.motion.change import matte, steadied
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

MATTE = 0.2  # the weight of the moving Gaussians' alpha: against it outside the outlines, and for it inside


@kernel
def _over(queue: Array, image: Array, gains: Array, behind: Array, colour: Array) -> None:
    band, plane = TILE * image.shape[2], image[0].size
    for job in jobs(queue):
        for i in range(job * band, (job + 1) * band, LANES):
            clear = 1.0 - load(image, (len(image) - 1) * plane + i)
            for c in range(3):
                store(
                    colour, c * plane + i, gains[c] * load(image, c * plane + i) + load(behind, c * plane + i) * clear
                )


@kernel
def _over_backward(queue: Array, gains: Array, behind: Array, matte: Array, weight: float, d_image: Array) -> None:
    band, plane = TILE * d_image.shape[2], matte.size
    for job in jobs(queue):
        for i in range(job * band, (job + 1) * band, LANES):
            d_alpha = -weight * load(matte, i)
            for c in range(3):
                d_colour = load(d_image, c * plane + i)
                d_alpha -= d_colour * load(behind, c * plane + i)
                store(d_image, c * plane + i, gains[c] * d_colour)
            store(d_image, (len(d_image) - 1) * plane + i, d_alpha)


@dataclass(frozen=True, eq=False)
class Background:
    """The still scene as each camera sees it, in training's world. It stays as it is, so it cannot shimmer."""

    space: Workspace
    cameras: Sequence[Camera]
    gains: Array  # (V, 3) float32
    depths: Sequence[Array]  # (H, W); infinite where there is no background
    stills: Sequence[Array]  # (H, W, 3) uint8: each plate, with the background's render where it is masked

    @classmethod
    def of(cls, scene: Scene, plates: Sequence[Photo], space: Workspace) -> Self:
        depths, stills = [], []
        for shot, plate in zip(scene.shots, plates, strict=True):
            render = scene.render(shot.camera)
            depths.append(np.where(render.alpha > 0.5, render.depth / np.float32(space.unit), np.float32("inf")))
            drawn = (255 * render.colour * shot.gain + 0.5).clip(0, 255).astype(np.uint8)
            stills.append(plate.pixels if plate.mask is None else np.where(plate.mask[..., None], plate.pixels, drawn))
        cameras = [shot.camera.rebased(space.centre, space.unit) for shot in scene.shots]
        return cls(space, cameras, np.array([shot.gain for shot in scene.shots], np.float32), depths, stills)

    @property
    def walls(self) -> Sequence[Array]:
        """For `Moving`. Beside an edge, a Gaussian behind the nearer side still shows past it."""
        return [cv2.dilate(depth, np.ones((3, 3), np.uint8)) for depth in self.depths]

    def prepared(self, frame: Frame) -> Frame:
        """In training's world, and at its plate's exposure."""
        photo = steadied(frame.photo, self.stills[frame.camera])
        return replace(frame, photo=replace(photo, camera=self.cameras[frame.camera]))

    def error(self, image: Array, frame: Frame) -> Array:
        """(H, W): the mean difference, in levels, of a frame from the planes over the background."""
        still = self.stills[frame.camera]
        planes = image[:, : len(still), : still.shape[1]].transpose(1, 2, 0)
        colour = 255 * self.gains[frame.camera] * planes[..., :3] + (1 - planes[..., -1:]) * still
        return np.abs(colour - frame.photo.pixels).mean(axis=2)


class Backing:
    """Colour alone would let a surface be half clear, or hang in the air in the wall's colour. Mattes do not."""

    def __init__(self, background: Background, views: Mapping[Frame, View]) -> None:
        self.parameters = PhotoValues(0, 0)
        self.gains, self._buffer = background.gains, Buffers()
        self.behind = [_tiled(still.transpose(2, 0, 1) / 255) for still in background.stills]
        self.mattes = {view: _tiled(matte(f.photo, background.stills[f.camera])) for f, view in views.items()}

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array:
        colour = self._buffer("colour", 3, *image.shape[1:])
        run(_over, image.shape[1] // TILE, image, self.gains[view.photo], self.behind[view.photo], colour)
        return colour

    def backward(self, view: View, d_image: Array) -> None:
        inputs = self.gains[view.photo], self.behind[view.photo], self.mattes[view], MATTE / view.kept
        run(_over_backward, d_image.shape[1] // TILE, *inputs, d_image)

    def gpu(self, card: Any) -> Any:
        from fewsplat.train.motion.gpu import GpuBacking

        return GpuBacking(self)


def _tiled(planes: Array) -> Array:
    """As float32, padded to whole tiles."""
    *count, height, width = planes.shape
    tiled = zeros((*count, padded(height, TILE), padded(width, TILE)))
    tiled[..., :height, :width] = planes
    return tiled
