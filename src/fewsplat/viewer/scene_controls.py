"""The viewer's panels for scenes with motion or lighting."""

import time
from typing import TYPE_CHECKING, Any

import viser

from fewsplat.scene.lighting.light import COMPONENTS, Light, Lighting
from fewsplat.scene.lighting.shading import DIRECTION
from fewsplat.viewer.controls import labels_of

if TYPE_CHECKING:
    from fewsplat.viewer.app import Viewer


def timeline(viewer: "Viewer") -> None:
    gui, motion = viewer.server.gui, viewer.painter.scene.motion
    if motion is None or len(motion.frames) < 2:
        return
    frames = motion.frames
    slider: Any = gui.add_slider("Frame", frames[0], frames[-1], 1, frames[0])
    play = gui.add_checkbox("Play", False)
    slider.on_update(lambda _: viewer.change(frame=int(slider.value)))

    @play.on_update
    def _(_: object) -> None:
        start = time.monotonic() - (slider.value - frames[0]) / motion.fps

        def advance() -> None:
            """By the clock, so that a slow machine skips frames and keeps the speed."""
            if (frame := frames[int((time.monotonic() - start) * motion.fps) % len(frames)]) != slider.value:
                slider.value = frame

        viewer.animation = advance if play.value else None
        viewer.change()


def lighting(viewer: "Viewer") -> None:
    gui, scene = viewer.server.gui, viewer.painter.scene
    if scene.lighting is None:
        return
    labels, has_sun = labels_of(scene.shots), scene.lighting.weights is None
    with gui.add_folder("Light"):
        first, second = gui.add_dropdown("Light of", labels), gui.add_dropdown("Towards", labels[::-1])
        blend = gui.add_slider("Blend", 0.0, 1.0, 0.01, 0.0)
        moved: Any = gui.add_checkbox("Move the sun", False, visible=has_sun)
        azimuth: Any = gui.add_slider("Azimuth", -180, 180, 1, 0, visible=has_sun)
        elevation: Any = gui.add_slider("Elevation", 0, 90, 1, 45, visible=has_sun)
        component = gui.add_dropdown("Component", ["all", *COMPONENTS])

    def choose_light(model: Lighting) -> Light:
        light, other = (model.lights[labels.index(choice.value)] for choice in (first, second))
        light = light.blended(other, blend.value) if blend.value else light
        return model.with_sun(light, azimuth.value, elevation.value) if moved.value else light

    def update(_: object = None) -> None:
        if has_sun and not moved.value:
            model = viewer.painter.scene.relighter.lighting
            across, up = model.compass.angles(choose_light(model).values[DIRECTION])
            azimuth.value, elevation.value = round(float(across)), max(0, round(float(up)))
        viewer.change(choose_light=choose_light, component=None if component.value == "all" else component.value)

    def dragged(event: viser.GuiEvent[Any]) -> None:
        if event.client:  # and not `update`, showing where a photo's sun is
            moved.value = True
            update()

    for control in first, second, blend, moved, component:
        control.on_update(update)
    for control in azimuth, elevation:
        control.on_update(dragged)
    update()
