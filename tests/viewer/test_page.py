"""The exported .html, in a browser."""

from dataclasses import replace

import numpy as np
import pytest
import splats

from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.scene.viewpoint import viewpoints

SIZE = 320, 240


def shown(tab, scene, camera, decibels=35):
    tab.until(lambda: splats.psnr(tab.picture(), scene.render(camera.resized(*SIZE)).pixels) > decibels)


def orbited(scene, yaw=0.0, zoom=1.0, aside=0.0):
    """The first camera, turned about the vertical through the point ahead of it."""
    (camera, *_), down, distance = viewpoints(scene)
    rotation = camera.rotation @ from_axis_angle(yaw * down).T
    eye = camera.centre + distance * (camera.rotation[2] - zoom * rotation[2] + aside * rotation[0])
    return camera.posed(rigid(rotation, -rotation @ eye))


@pytest.fixture
def page_of(tmp_path, open_tab):
    def page_of(scene, **options):
        scene.export(tmp_path / "a.html")
        return open_tab((tmp_path / "a.html").as_uri(), *SIZE, offline=True, **options)

    return page_of


def test_the_page_draws_what_render_does_and_follows_the_mouse(page_of):
    scene = splats.moved(splats.scene(3, 48), 1e4, origin=(1e9, 0, 0), turn=(1, 2, 0))
    tab, camera = page_of(scene), scene.shots[0].camera
    shown(tab, scene, camera)
    flat = replace(scene, gaussians=replace(scene.gaussians, harmonics=scene.gaussians.harmonics[:, :9]))
    assert splats.psnr(tab.picture(), flat.render(camera.resized(*SIZE)).pixels) < 33  # degree 3 is drawn
    mouse = tab.page.mouse
    mouse.move(100, 50), mouse.down(), mouse.move(130, 50), mouse.up()
    shown(tab, scene, orbited(scene, yaw=0.25))
    mouse.wheel(0, 200)
    shown(tab, scene, orbited(scene, yaw=0.25, zoom=np.exp(0.2)))
    tab.page.get_by_text("Next view").click()
    tab.page.get_by_label("Backdrop").uncheck()
    shown(tab, replace(scene, gaussians=scene.foreground), scene.shots[1].camera)


def test_the_page_follows_fingers_and_needs_no_cameras(page_of):
    scene = replace(splats.scene(0, 48), shots=(), unit=1.5)
    tab = page_of(scene, has_touch=True, is_mobile=True)
    shown(tab, scene, orbited(scene))
    session = tab.page.context.new_cdp_session(tab.page)

    def gesture(before, after):
        for kind, xs in ("touchStart", before), ("touchMove", after), ("touchEnd", []):
            points = [{"x": x, "y": 50, "id": i} for i, x in enumerate(xs)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    gesture([100], [130])
    shown(tab, scene, orbited(scene, yaw=0.25))
    gesture([100, 160], [100, 220])  # twice as near, and 30 pixels aside at a focal length of 280
    shown(tab, scene, orbited(scene, yaw=0.25, zoom=0.5, aside=-30 / 280))


def test_the_page_gives_away_no_name(tmp_path):
    scene = splats.scene(0, 48)
    replace(scene, shots=(replace(scene.shots[0], name="</script>my house.jpg"),)).export(tmp_path / "a.html")
    assert "my house" not in (tmp_path / "a.html").read_text("utf-8")
