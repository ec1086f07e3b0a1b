import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import raycast
import raycast_sun
from PIL import Image

import fewsplat
from fewsplat.cli.main import main
from fewsplat.evaluate.metrics import psnr

HELD_OUT = 3


@pytest.fixture(scope="module")
def views():
    return raycast_sun.views(7, 128, 96)


@pytest.fixture(scope="module")
def source(views, tmp_path_factory):
    return raycast.write(tmp_path_factory.mktemp("photos"), views)


@pytest.fixture(scope="module")
def out(source, tmp_path_factory):
    out, trained = tmp_path_factory.mktemp("fit"), [str(i) for i in range(7) if i != HELD_OUT]
    assert run("fit", source, "-o", out, "--lighting", "outdoor", "--mono", "none", "--views", *trained) == 0
    return out


@pytest.fixture
def drawn(out, source, tmp_path):
    def drawn(*options, view=HELD_OUT):
        assert run("render", out, "-o", tmp_path / "renders", "--cameras", source, *options) == 0
        return np.array(Image.open(tmp_path / f"renders/{view}.png"))

    return drawn


def run(*arguments):
    return main(list(map(str, arguments)))


def test_a_new_view_takes_a_training_photos_light(drawn, views, source):
    first, fifth = (raycast_sun.cast(views[HELD_OUT].camera, views[i].light).pixels for i in (0, 5))
    assert psnr(drawn(), first) > psnr(drawn(), fifth) + 2
    lit = drawn("--light", "5")
    assert psnr(lit, fifth) > psnr(lit, first) + 2
    assert np.array_equal(lit, drawn("--light", source / "images/5.png"))


def test_a_new_photos_light_is_fitted_without_its_transparent_pixels(drawn, views, tmp_path):
    photo, results = views[HELD_OUT].pixels, []
    for hidden in (0, 255):
        pixels = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
        pixels[:, 64:] = hidden, 0, hidden, 0
        Image.fromarray(pixels).save(tmp_path / "3.png")
        results.append(drawn("--light", tmp_path / "3.png"))
    assert np.array_equal(*results)
    assert psnr(results[0][:, 64:], photo[:, 64:]) > max(22, psnr(drawn()[:, 64:], photo[:, 64:]) + 1)


@pytest.mark.parametrize("model", [True, False])
def test_another_picture_under_a_training_photos_name_gives_its_own_light(out, views, tmp_path, model):
    night = (views[5].pixels * (0.7, 0.4, 0.2)).astype(np.uint8)
    Image.fromarray(night).save(tmp_path / "5.png")
    fewsplat.export(out, tmp_path / "a.ply", out if model else None, light=tmp_path / "5.png")
    assert psnr(fewsplat.Scene.load(tmp_path / "a.ply").render(views[5].camera).pixels, night) > 24


def test_an_unknown_component_or_light_is_refused_in_python(out, views):
    scene = fewsplat.Scene.load(out)
    for wrong in {"component": "albedo"}, {"light": 1}:
        with pytest.raises(fewsplat.InputError):
            scene.render(views[0].camera, **wrong)


def test_without_a_backdrop_there_is_no_sky(source):
    scene = fewsplat.fit(source, views=["0", "2", "4"], lighting="outdoor", steps=2, size=64, backdrop=False)
    assert scene.backdrop == 0 and len(scene.gaussians) == len(scene.lighting.surface)


def test_a_blend_runs_from_one_light_to_the_other(drawn):
    start, end = drawn("--light", "0"), drawn("--light", "5")
    assert psnr(drawn("--light", "0", "--to-light", "5", "--blend", 1), end) > 60
    middle = drawn("--light", "0", "--to-light", "5")
    assert psnr(start, end) < min(psnr(middle, start), psnr(middle, end)) < 50


def test_a_moved_sun_casts_its_shadows_and_leaves_reflectance_alone(drawn, views, out):
    sun, compass = raycast_sun.daylight(-40, 30).direction, fewsplat.Scene.load(out).lighting.compass
    truth = raycast_sun.cast(views[HELD_OUT].camera, replace(views[0].light, direction=sun))
    visibility = drawn("--sun", *compass.angles(sun), "--component", "visibility")[..., 0] / 255
    assert visibility[truth.shadow].mean() < 0.5 < 0.8 < visibility[~truth.shadow & (truth.depth > 0)].mean()
    assert np.array_equal(drawn("--component", "reflectance"), drawn("--light", "5", "--component", "reflectance"))


@pytest.mark.parametrize("options", [(), ("--light", "5"), ("--component", "reflectance")])
def test_an_export_is_a_plain_splat_that_looks_like_the_render(options, drawn, views, out, tmp_path):
    assert run("export", out, "-o", tmp_path / "a.ply", *options) == 0
    assert psnr(fewsplat.Scene.load(tmp_path / "a.ply").render(views[HELD_OUT].camera).pixels, drawn(*options)) > 30


def test_eval_fits_on_the_left_half_and_scores_the_right(out, source, views, tmp_path):
    scores = fewsplat.eval(out, source, tmp_path / "a")
    render, photo = np.array(Image.open(tmp_path / "a/3.png")), views[HELD_OUT].pixels.copy()
    assert scores["psnr"] == pytest.approx(psnr(render[:, 64:], photo[:, 64:]))
    photo[:, 64:] = 255 - photo[:, 64:]
    Image.fromarray(photo).save(shutil.copytree(source, tmp_path / "changed") / "images/3.png")
    fewsplat.eval(out, tmp_path / "changed", tmp_path / "b")
    assert np.array_equal(render, Image.open(tmp_path / "b/3.png"))


def test_the_report_has_each_photos_sun_and_components(out):
    assert all(0 < p["light"]["elevation"] < 90 for p in json.loads((out / "report.json").read_text())["photos"])
    assert (out / "report.html").read_text(encoding="utf-8").count("reflectance") >= 6


def test_mistakes_get_one_line(out, source, tmp_path, capsys):
    for scene, options, words in (
        (out, ("--light", "nowhere.jpg"), "no training photo"),
        (out, ("--light", source / "images/3.png"), "--cameras"),
        (out, ("--sun", 0, 120), "elevation"),
        (out, ("--blend", 0.5), "--to-light"),
        (out / "scene.ply", ("--light", "0"), "--lighting outdoor"),
    ):
        assert run("render", scene, "-o", tmp_path / "renders", *options) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert words in line
        assert not (tmp_path / "renders").exists()
