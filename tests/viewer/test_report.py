from dataclasses import replace

import numpy as np
import raycast
import splats
from PIL import Image

import fewsplat
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.viewer.advice import advice
from fewsplat.viewer.previews import read_previews

HOSTILE = "<img src=x onerror=alert(1)>.jpg"


def test_a_fits_report_shows_its_renders_and_keeps_names_as_text(tmp_path, open_tab):
    views = raycast.views(3)
    source = raycast.write(tmp_path / "in", [replace(views[0], name=HOSTILE), *views[1:]])
    Image.fromarray(views[0].pixels).save(source / "images/<b>stray.png")  # has no camera, so it is left out
    scene = fewsplat.fit(source, out := tmp_path / "out", steps=20, mono="none")
    tab = open_tab((out / "report.html").as_uri(), 1200, 800, offline=True)
    page, text = tab.page, tab.page.inner_text("body")
    assert HOSTILE in text and "<b>stray.png" in text
    assert page.locator("img").count() == 15 and not page.locator("b, [onerror]").count()
    assert page.locator("#plan .camera").count() == 3 and page.locator("#plan circle").count() > 1000
    assert page.locator("#loss polyline").count() == 1 and page.locator("meter").count() >= 4
    assert "Coverage is thin" in text or "Every part" in text
    page.add_style_tag(content="img {width: 200px; position: fixed; left: 0; top: 0; z-index: -1}"
                       "section:first-of-type [alt=render] {z-index: 1}")  # fmt: skip
    assert splats.psnr(tab.picture("[alt=render]"), scene.render(scene.shots[0].camera).pixels) > 30

    previews = read_previews(out / "previews.safetensors")
    assert splats.psnr(previews[HOSTILE].pixels, views[0].pixels) > 30
    assert np.mean(previews[HOSTILE].trust == VERIFIED) > 0.3


def test_advice_names_the_thin_part_unless_it_is_masked():
    view = raycast.views(3)[0]
    photo, trust = raycast.capture([view]).photos[0], np.full(view.depth.shape, VERIFIED, np.uint8)
    trust[100:, :66] = PROPOSED
    prior = DepthPrior(view.depth, trust, view.normal)
    assert "thin at the bottom left of 0.png" in advice([photo], [prior])[0]
    assert "Every part" in advice([replace(photo, mask=trust == VERIFIED)], [prior])[0]
    assert "Little of 0.png" in advice([photo], [replace(prior, trust=0 * trust)])[0]
