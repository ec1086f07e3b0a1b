"""What the viewer draws of a scene. Nothing here needs a browser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings
from fewsplat.raster.harmonics import DC
from fewsplat.scene.lighting.light import Component, Light, Lighting
from fewsplat.scene.renderer import Render, Renderer, antialiased
from fewsplat.scene.scene import Scene
from fewsplat.viewer.pictures import TRUST_COLOURS, depth_picture
from fewsplat.viewer.previews import Preview
from fewsplat.viewer.stage import Stage

Layer = Literal["colour", "depth", "trust"]
_SAME = 0.02  # a Gaussian this close to a photo's depth is what that photo sees


@dataclass(frozen=True, eq=False)
class Painter:
    """Immutable, so that a control can change what is shown while a picture is being drawn."""

    scene: Scene
    stage: Stage
    previews: Mapping[str, Preview]
    layer: Layer = "colour"
    backdrop: bool = True
    box: Array | None = None  # (2, 3) lowest and highest corners on the stage; only what is inside is shown
    frame: int = 0
    choose_light: Callable[[Lighting], Light] | None = None  # a rule, since training changes the lights
    component: Component | None = None

    @cached_property
    def light(self) -> Light | None:
        return self.choose_light(self.scene.lighting) if self.choose_light and self.scene.lighting else None

    @cached_property
    def still(self) -> Scene:
        """The chosen instant and light as plain Gaussians, before any are hidden."""
        # Trust is stored for the still background alone.
        instant = replace(self.scene, motion=None) if self.layer == "trust" else self.scene.at(self.frame)
        return instant.baked(self.light, self.component) if instant.lighting else instant

    @cached_property
    def kept(self) -> Array:
        """Which of `still`'s Gaussians are shown."""
        count = len(self.still.gaussians)
        kept = np.arange(count) < count - (0 if self.backdrop else self.still.backdrop)
        if self.box is not None:
            places = self.stage.from_world(self.still.gaussians.means + self.scene.origin)
            kept &= ((places >= self.box[0]) & (places <= self.box[1])).all(axis=1)
        return kept

    def render(self, camera: Camera) -> Render:
        if self.backdrop and self.box is None and self.layer != "trust":
            return self.scene.render(camera, self.frame, light=self.light, component=self.component)
        return antialiased(self._renderer, camera.rebased(self.scene.origin), (s.camera for s in self.scene.shots))

    def picture(self, camera: Camera) -> Array:
        """(H, W, 3) uint8."""
        drawn = self.render(camera)
        return depth_picture(drawn.depth * (drawn.alpha > 0.5)) if self.layer == "depth" else drawn.pixels

    def pick(self, camera: Camera, across: float, down: float) -> Array | None:
        """The world point drawn at a place in the picture, given from 0 to 1."""
        drawn = self.render(camera)
        x, y = np.minimum([across * camera.width, down * camera.height], [camera.width - 1, camera.height - 1])
        if drawn.alpha[int(y), int(x)] < 0.5:
            return None
        return camera.unproject(np.array([x, y]), np.array(drawn.depth[int(y), int(x)]))

    @cached_property
    def _renderer(self) -> Renderer:
        shown = self.still.gaussians
        if self.layer == "trust":
            # The scene's own brightness keeps its shapes legible.
            grey = 0.5 + DC * shown.harmonics[:, :1].mean(axis=2, keepdims=True)
            colours = TRUST_COLOURS[self._trust(), None] / np.float32(255) * (0.4 + grey)
            shown = replace(shown, harmonics=(colours - 0.5) / DC)
        return Renderer(shown if self.kept.all() else shown[self.kept], 0.01 * self.scene.unit)

    def _trust(self) -> Array:
        """For each Gaussian, the highest trust among the photos' pixels that see it."""
        solid = self.still.foreground
        trust, render = np.zeros(len(self.still.gaussians), np.uint8), Renderer(solid, 0.01 * self.scene.unit)
        for shot in self.scene.shots:
            if preview := self.previews.get(shot.name):
                camera = shot.camera.resized(*preview.trust.shape[::-1]).rebased(self.scene.origin)
                inside, at, z = sightings(camera, solid.means)
                reach = 3 * np.exp(solid.log_scales[inside].max(axis=1))
                seen = z - reach < (1 + _SAME) * render(camera).depth[at]
                trust[inside] = np.maximum(trust[inside], preview.trust[at] * seen)
        return trust
