"""Pictures of Gaussians."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import zeros
from fewsplat.kernels.threads import run
from fewsplat.raster.cpu.rasteriser import Rasteriser, chunks
from fewsplat.raster.cpu.shade import shade
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.scene.gaussians import Gaussians

_SMALLER = 1.1  # from this ratio of sizes, shrinking gains more than its blur costs


@dataclass(frozen=True, eq=False)
class Render:
    colour: Array  # (H, W, 3) float32 in 0 to 1, over black
    depth: Array  # (H, W) float32 expected z; 0 where nothing was drawn
    alpha: Array  # (H, W) float32

    @property
    def pixels(self) -> Array:
        """The colour as uint8."""
        return cv2.convertScaleAbs(self.colour, alpha=255)


def antialiased(draw: Callable[[Camera], Render], camera: Camera, fitted: Iterable[Camera]) -> Render:
    """A picture smaller and coarser than every `fitted` camera's is drawn at their scale, and averaged down.

    Footprints are widened by a share of a pixel, which training allows for. On larger pixels thin parts would swell.
    """
    side = max(camera.width, camera.height)
    ratio = min((min(c.fx / camera.fx, max(c.width, c.height) / side) for c in fitted), default=1)
    if ratio < _SMALLER:
        return draw(camera)
    large = draw(camera.resized(round(ratio * camera.width), round(ratio * camera.height)))
    colour, depth, alpha = (
        cv2.resize(plane, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        for plane in (large.colour, large.depth * large.alpha, large.alpha)
    )
    return Render(colour.clip(0, 1), depth / np.maximum(alpha, 1e-10), alpha.clip(0, 1))


class Renderer:
    """Holds Gaussians in the kernels' layout, for one view after another."""

    def __init__(self, gaussians: Gaussians, near: float) -> None:
        g = gaussians
        shape = map(as_column, (g.means, g.quats, g.log_scales, g.opacity_logits))
        self._harmonics = as_column(g.harmonics)
        self.splats = Splats._make([*shape, zeros(self._harmonics[:3].shape)])
        self.rasteriser, self._count, self._near = Rasteriser(), len(g), near

    def planes(self, camera: Camera) -> Array:
        """The rasteriser's own output, valid until the next call."""
        frustum, base, rest = Frustum(camera, self._near, np.inf), self._harmonics[:3], self._harmonics[3:]
        inputs = self.splats.means, self.splats.scales, base, rest, len(rest) // 3, self._count, frustum.packed
        run(shade, chunks(self._count), *inputs, self.splats.features)
        return self.rasteriser.forward(self.splats, self._count, frustum)

    def __call__(self, camera: Camera) -> Render:
        planes = self.planes(camera)[:, : camera.height, : camera.width]
        colour = cv2.merge(list(planes[:3].clip(0, 1)))
        return Render(colour, planes[3] / np.maximum(planes[4], 1e-10), planes[4].copy())
