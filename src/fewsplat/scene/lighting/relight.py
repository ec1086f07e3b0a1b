"""Pictures of a scene with lighting, and plain Gaussians with a light baked in."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import zeros
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.raster.harmonics import DC
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.runtime.errors import InputError
from fewsplat.scene.gaussians import Gaussians
from fewsplat.scene.lighting import networks
from fewsplat.scene.lighting.light import COMPONENTS, Component, Light, Lighting
from fewsplat.scene.lighting.shading import DIRECTION, NORMAL, OPENNESS, VISIBILITY, shade, shadings, to_srgb
from fewsplat.scene.lighting.shadows import Shadows
from fewsplat.scene.lighting.sky import dome, draw_sky
from fewsplat.scene.renderer import Render

_GREY = 0.4  # sun and sky are shown as they would light this reflectance


def unblended(image: Array) -> Array:
    """The rasteriser's feature planes, divided by alpha."""
    return np.multiply(image[:-2], 1 / np.maximum(image[-1], 1e-3), out=zeros(image[:-2].shape))


class Relighter:
    """All components go through the rasteriser in one pass, and are composed for each pixel.

    Cameras are in the frame of the means. The first `solid` Gaussians cast shadows; the backdrop does not.
    """

    def __init__(self, gaussians: Gaussians, lighting: Lighting, solid: int, unit: float) -> None:
        self.lighting, self.solid, self.unit = lighting, solid, unit
        self.gaussians = g = gaussians[: len(lighting.surface)]
        parts = g.means, g.quats, g.log_scales, g.opacity_logits, lighting.surface
        self.splats = Splats._make(map(as_column, parts))
        self.rasteriser, self.networks = Rasteriser(), networks.Networks()
        self._last: tuple[Light, Array] | None = None

    @cached_property
    def shadows(self) -> Shadows:
        return Shadows(self.splats, self.solid, self.unit)

    def features(self, light: Light, camera: Camera) -> Array:
        """What is blended, as a column."""
        means, surface, weights = self.splats.means, self.splats.features, self.lighting.weights
        if weights is not None:
            return self.networks.forward(weights, light.values, surface, means[:, : len(self.gaussians)], camera)
        if self._last is None or self._last[0] is not light:
            visibility = self.shadows(light.values[DIRECTION], means, surface[NORMAL:OPENNESS])
            if light.correction is not None:
                visibility[: len(light.correction)] += light.correction * np.float32(0.01)
            visibility[self.solid :] = 0.7  # the backdrop is behind everything, but stands in for any surface
            self._last = light, np.vstack([surface, visibility.clip(0, 1)])
        return self._last[1]

    def planes(self, light: Light, camera: Camera) -> Array:
        """The rasteriser's own output, valid until the next call."""
        splats = self.splats._replace(features=self.features(light, camera))
        return self.rasteriser.forward(splats, len(self.gaussians), Frustum(camera, 0.01 * self.unit, np.inf))

    def colours(self, surface: Array, light: Light, component: Component | None) -> Array:
        """(3, ...) from blended channels, or from the Gaussians' own."""
        if component not in (None, *COMPONENTS):
            raise InputError(f"--component {component} is unknown; choose reflectance, visibility, sun or sky")
        if self.lighting.weights is not None:
            if component is None:
                return networks.combine(surface)
            return np.split(surface, 4)[("visibility", "sun", "sky", "reflectance").index(component)]
        if component is None:
            return shade(surface, light.values)
        if component == "reflectance":
            return surface[:3]
        if component == "visibility":
            facing = np.tensordot(light.values[DIRECTION].astype(np.float32), surface[NORMAL:OPENNESS], 1)
            return np.stack([surface[VISIBILITY] * (10 * facing).clip(0, 1)] * 3)
        shading = shadings(surface.reshape(len(surface), -1), light.values)[component == "sky"]
        return to_srgb(_GREY * shading).reshape(3, *surface.shape[1:])

    def __call__(self, camera: Camera, light: Light, component: Component | None = None) -> Render:
        """Over the light's sky; a component is over black."""
        image = self.planes(light, camera)
        depth, alpha = image[-2:, : camera.height, : camera.width]
        planes = self.colours(unblended(image), light, component)[:, : camera.height, : camera.width]
        colour = np.stack(list(planes.clip(0, 1) * alpha), axis=-1)
        if component is None:
            colour += (1 - alpha[..., None]) * draw_sky(light.sky, self.lighting.compass, camera)
        return Render(colour.clip(0, 1), depth / np.maximum(alpha, 1e-10), alpha.copy())

    def baked(self, light: Light, camera: Camera, component: Component | None = None) -> Gaussians:
        """Each Gaussian composed by itself, then the sky. Networks see them from `camera`'s place."""
        wide = replace(camera, fx=1e-6, fy=1e-6, cx=camera.width / 2, cy=camera.height / 2)
        features = self.features(light, wide)
        if self.lighting.weights is not None:
            features = features + self.features(light, wide.posed(np.diag([-1, 1, -1, 1]) @ wide.cam_from_world))
        colours = self.colours(features, light, component)[:, : len(self.gaussians)].T.clip(0, 1)
        lit = replace(self.gaussians, harmonics=((colours[:, None] - 0.5) / DC).astype(np.float32))
        if component is not None or not light.sky.any():
            return lit
        sky = dome(light.sky, self.lighting.compass, self.unit, camera.centre)
        return Gaussians(*map(np.concatenate, zip(vars(lit).values(), vars(sky).values(), strict=True)))
