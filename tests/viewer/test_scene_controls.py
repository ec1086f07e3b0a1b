"""The time slider and the light controls, in a browser."""

from dataclasses import replace

import numpy as np
import splats
from browsing import choose, open_view, shown, tick, upright

from fewsplat.pipeline.view import open_viewer
from fewsplat.scene.lighting.light import Light, Lighting
from fewsplat.scene.lighting.sky import COLUMNS, ROWS, Compass


def lit(scene):
    """A warm sun from the left in the first photo, and a cold one from the right in the second."""
    g, compass = scene.gaussians, Compass.of([shot.camera for shot in scene.shots])
    surface = np.c_[0.5 + 0.28 * g.harmonics[:, 0], np.tile([0, -0.6, -0.8, 1, 0], (len(g), 1))]
    lights = tuple(
        Light(np.r_[sun, [0.2] * 3, [0] * 9, compass.direction(azimuth, 30)], np.full((ROWS, COLUMNS, 3), 0.5, "f4"))
        for sun, azimuth in (((1.2, 0.8, 0.4), -150), ((0.4, 0.8, 1.2), 150))
    )
    return replace(scene, lighting=Lighting(np.float32(surface), lights, compass))


def test_time_and_light_controls_come_with_the_scene_and_change_the_picture(tmp_path, port, open_tab):
    plain = splats.scene(0, 48)
    camera = upright(plain)
    with open_viewer(tmp_path, port) as viewer:
        viewer.show(scene := splats.moving(plain), {})
        page = (tab := open_view(open_tab, viewer)).page
        shown(tab, scene.render(camera).pixels)
        page.get_by_role("slider").press("End")
        shown(tab, scene.render(camera, 4).pixels)
        tick(page, "Play")
        tab.until(lambda: page.get_by_role("slider").get_attribute("aria-valuenow") in "123")
        tick(page, "Play")
        tab.until(lambda: viewer.animation is None)
        tab.until(lambda: splats.psnr(tab.picture(), scene.render(camera, viewer.painter.frame).pixels) > 35)

        viewer.show(scene := lit(plain), {})
        choose(page, "Light of", "2.png")
        shown(tab, scene.render(camera, light="2").pixels)
        page.get_by_role("slider").nth(2).press("End")
        noon = scene.lighting.with_sun(scene.light("2"), 150, 90)
        shown(tab, scene.render(camera, light=noon).pixels)
        tick(page, "Backdrop")
        choose(page, "Component", "sun")
        baked = scene.baked(noon, "sun")
        shown(tab, replace(baked, gaussians=baked.foreground).render(camera).pixels)
