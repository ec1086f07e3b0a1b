"""The live viewer, in a browser."""

import sys
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import raycast
import splats
from browsing import HEIGHT, WIDTH, choose, open_view, shown, tick, upright
from PIL import Image

import fewsplat
from fewsplat import InputError, Scene
from fewsplat.cli.main import main
from fewsplat.pipeline.view import open_viewer
from fewsplat.scene.viewpoint import viewpoints
from fewsplat.viewer.pictures import depth_picture
from fewsplat.viewer.previews import Preview

HOSTILE = "<img src=x onerror=alert(1)>.jpg"
SCALE = 1000


@pytest.fixture
def scene():
    """In millimetres, on its side and far from zero."""
    scene = splats.moved(splats.scene(3, 48), SCALE, origin=(1e9, 0, 0), turn=(1, 2, 0))
    return replace(scene, shots=(scene.shots[0], replace(scene.shots[1], name=HOSTILE)))


@pytest.fixture
def viewer(scene, tmp_path, port):
    trust = np.repeat(np.uint8([2, 1]), 18)[:, None].repeat(48, axis=1)  # the top half is verified
    with open_viewer(tmp_path, port) as viewer:
        viewer.show(scene, {shot.name: Preview(splats.views()[0].pixels, trust) for shot in scene.shots})
        yield viewer


def says(tab, field, words):
    tab.until(lambda: words in field.input_value())


def test_the_viewer_shows_colour_depth_and_trust_from_each_photo(scene, viewer, open_tab):
    tab = open_view(open_tab, viewer)
    page = tab.page
    shown(tab, scene.render(upright(scene)).pixels)

    tick(page, "Backdrop")
    choose(page, "Photo", HOSTILE)
    bare = replace(scene, gaussians=scene.foreground).render(upright(scene, 1))
    shown(tab, bare.pixels)
    assert page.get_by_role("combobox", name="Photo").input_value() == f"2: {HOSTILE}"
    assert not page.locator("[onerror]").count()

    choose(page, "Show", "depth")
    shown(tab, depth_picture(bare.depth * (bare.alpha > 0.5)), 30)
    choose(page, "Show", "trust")
    blue_over_orange = [[2, 1, 0], [0, 1, 2]]
    tab.until(lambda: np.argsort(255 - tab.picture()[[60, 340], WIDTH // 2]).tolist() == blue_over_orange)

    (client,), start = viewer.server.get_clients().values(), upright(scene, 1).centre
    page.mouse.move(200, 300), page.mouse.down(), page.mouse.move(215, 300), page.mouse.up()
    tab.until(lambda: np.linalg.norm(viewer.camera_of(client).centre - start) > 0.1 * SCALE)

    tick(page, "Show cameras")
    page.mouse.move(200, 300), page.mouse.wheel(0, 600)
    tab.until(lambda: (tab.picture().min(axis=2) > 150).sum() > 20)  # their grey outlines


def test_the_viewer_measures_crops_and_saves_a_path_for_render(scene, viewer, open_tab, tmp_path):
    tab = open_view(open_tab, viewer)
    page, camera = tab.page, upright(scene)
    shown(tab, scene.render(camera).pixels)
    for folder in "Cameras", "Measure":
        page.get_by_text(folder, exact=True).click()
    tick(page, "Click two points")
    ends, result = np.array([[200, 370], [340, 290]]), page.locator("input:disabled").first
    truth = raycast.cast(upright(splats.scene(3, 48)).resized(WIDTH // 10, HEIGHT // 10))
    points = camera.unproject(ends, SCALE * truth.depth[ends[:, 1] // 10, ends[:, 0] // 10])
    for (x, y), prompt in zip(ends.tolist(), ("first", "second"), strict=True):
        says(tab, result, prompt)
        page.mouse.click(x, y)
    says(tab, result, "world units")
    assert float(result.input_value().split()[0]) == pytest.approx(np.linalg.norm(points[0] - points[1]), rel=0.15)
    tick(page, "Click two points")

    for folder in "Measure", "Camera path":
        page.get_by_text(folder, exact=True).click()
    (client,), path = viewer.server.get_clients().values(), page.locator("textarea:disabled")
    page.get_by_role("button", name="Add this view").click()
    says(tab, path, "One view")
    viewer.move(client.camera, scene.shots[1].camera)
    tab.until(lambda: splats.psnr(tab.picture()[:, 400:], scene.render(upright(scene, 1)).pixels[:, 400:]) > 35)
    page.get_by_role("button", name="Add this view").click()
    says(tab, path, "2 views")
    page.get_by_label("Seconds").fill("0.1")
    says(tab, path, "in 0.1 s")
    page.get_by_role("button", name="Save for render").click()
    says(tab, path, "Saved to")
    page.get_by_role("button", name="Clear").click()
    tab.until(lambda: not path.input_value())
    first, _, last = fewsplat.render(scene, tmp_path / "frames", tmp_path / "camera-paths/1")
    first, last = (np.asarray(Image.open(file)) for file in (first, last))
    assert splats.psnr(first, scene.render(camera).pixels) > 35 > splats.psnr(first, last)
    assert splats.psnr(last, scene.render(upright(scene, 1)).pixels) > 35
    viewer.move(client.camera, scene.shots[0].camera)
    shown(tab, first)

    for folder in "Camera path", "Crop":
        page.get_by_text(folder, exact=True).click()
    assert tab.picture()[150:250, 200:260].mean() > 50
    handle = page.locator(".multi-slider-thumb").first
    handle.hover(), page.mouse.down(), page.mouse.move(handle.bounding_box()["x"] + 90, 200), page.mouse.up()
    tab.until(lambda: tab.picture()[150:250, 200:260].mean() < 10)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download .ply").click()
    download.value.save_as(tmp_path / "cropped.ply")
    assert 0.2 < len(Scene.load(tmp_path / "cropped.ply").gaussians) / len(scene.gaussians) < 0.7


def test_fit_shows_its_training_and_then_its_result(tmp_path, port, open_tab, monkeypatch):
    from fewsplat.viewer.app import Viewer

    tabs, cameras, pictures, show = [], [], [], Viewer.show

    def opened(folder):
        viewer = open_viewer(folder, port)
        tabs.append(open_view(open_tab, viewer))
        tabs[0].until(viewer.server.get_clients)
        return viewer

    def seen(viewer, scene, previews):
        show(viewer, scene, previews)
        cameras.append(upright(scene))
        pictures.append(scene.render(cameras[0]).pixels)
        shown(tabs[0], pictures[-1])

    monkeypatch.setattr("fewsplat.pipeline.fit.open_viewer", opened)
    monkeypatch.setattr("fewsplat.viewer.app._SNAPSHOT", 1e6)
    monkeypatch.setattr(Viewer, "show", seen)
    monkeypatch.setattr(Viewer, "wait", lambda _: None)
    source = raycast.write(tmp_path / "in", raycast.views(3))
    assert main(["fit", str(source), "-o", str(tmp_path / "out"), "--view", "--steps", "20", "--mono", "none"]) == 0
    assert len(pictures) == 2 and splats.psnr(*pictures) < 35


def test_anyones_ply_is_served_on_loopback(tmp_path, port, monkeypatch):
    from fewsplat.viewer.app import Viewer

    def look(viewer):
        with build_opener(ProxyHandler({})).open(viewer.url) as page:
            camera = viewpoints(viewer.painter.scene)[0][0]
            seen.append((viewer.server.get_host(), page.status, viewer.painter.render(camera).alpha.mean() > 0.1))

    seen = []
    monkeypatch.setattr(Viewer, "wait", look)
    splats.scene(0, 48).export(tmp_path / "a.ply")
    assert main(["view", str(tmp_path / "a.ply"), "--port", str(port)]) == 0
    assert seen == [("127.0.0.1", 200, True)]


def test_another_sites_page_cannot_connect(viewer):
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    with pytest.raises(InvalidStatus, match="403"):
        connect(viewer.url.replace("http", "ws"), origin="http://127.0.0.1.example", proxy=None, open_timeout=None)


def test_a_missing_viser_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    monkeypatch.delitem(sys.modules, "fewsplat.viewer.app", raising=False)
    with pytest.raises(InputError, match=r'viser; .*pip install "\.\[viewer\]"'):
        fewsplat.fit(tmp_path, view=True)
