import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest
import splats
from scipy.spatial.transform import Rotation

import fewsplat
from fewsplat import InputError, Scene
from fewsplat.scene import formats
from fewsplat.scene.formats import able_to
from fewsplat.scene.gaussians import Gaussians


def exported(scene, path):
    scene.export(path)
    return path


def test_a_ply_comes_back_exact_from_splat_transform(tmp_path, splat_transform):
    scene = splats.scene()
    back = Scene.load(splat_transform(exported(scene, tmp_path / "a.ply"), tmp_path / "b.ply"))
    for name, values in vars(scene.gaussians).items():
        np.testing.assert_array_equal(getattr(back.gaussians, name), values)


@pytest.mark.parametrize(("suffix", "degree"), [("splat", 0), ("spz", 3), ("sog", 3), ("sog", 1)])
def test_splat_transform_reads_an_export_as_the_same_picture(tmp_path, splat_transform, suffix, degree):
    scene, view = splats.scene(degree), splats.views()[1]
    path = exported(scene, tmp_path / f"a.{suffix}")
    theirs = Scene.load(splat_transform(path, tmp_path / "b.ply"))
    before, after = (splats.psnr(s.render(view.camera).pixels, view.pixels) for s in (scene, theirs))
    assert abs(before - after) < 0.5
    assert splats.likeness(scene, theirs, view.camera) > 38
    assert splats.likeness(theirs, Scene.load(path), view.camera) > 48
    assert suffix == "splat" or 8 * path.stat().st_size <= 248 * len(scene.gaussians)


@pytest.mark.parametrize("suffix", ["spz", "sog"])
def test_harmonics_without_pattern_still_leave_an_eighth_of_a_ply(tmp_path, suffix):
    g = splats.scene().gaussians
    noisy = replace(g, harmonics=np.random.default_rng(0).normal(0, 0.05, g.harmonics.shape).astype(np.float32))
    assert 8 * exported(Scene(noisy), tmp_path / f"a.{suffix}").stat().st_size <= 248 * len(g)


def glb(path):
    data = path.read_bytes()
    magic, version, size, length = struct.unpack_from("<4sIII", data)
    assert (magic, version, size, length % 4) == (b"glTF", 2, len(data), 0)
    document = json.loads(data[20 : 20 + length])
    attributes = {}
    for name, index in document["meshes"][0]["primitives"][0]["attributes"].items():
        accessor = document["accessors"][index]
        view = document["bufferViews"][accessor["bufferView"]]
        values = np.frombuffer(data, "<f4", view["byteLength"] // 4, 28 + length + view["byteOffset"])
        attributes[name.removeprefix("KHR_gaussian_splatting:")] = values.reshape(accessor["count"], -1)
    axes = Rotation.from_quat(attributes.pop("ROTATION")).as_matrix() * attributes["SCALE"][:, None]
    return document, attributes | {"covariance": 1000 * axes @ axes.mT}


def test_a_glb_holds_what_splat_transform_would_write(tmp_path, splat_transform):
    scene = splats.scene()
    document, ours = glb(exported(scene, tmp_path / "a.glb"))
    other, theirs = glb(splat_transform(exported(scene, tmp_path / "a.ply"), tmp_path / "b.glb"))
    assert ours.keys() == theirs.keys()
    assert document["extensionsUsed"] == other["extensionsUsed"]
    for name in ours.keys() - {"COLOR_0"}:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4, err_msg=name)


def test_a_glb_places_its_node_at_the_origin(tmp_path):
    document, _ = glb(exported(replace(splats.scene(0), origin=np.array([1e7, 2, 3])), tmp_path / "a.glb"))
    assert document["nodes"][0]["translation"] == [-1e7, -2, 3]


WORLDS = {
    "plain": {},
    "tiny": {"scale": 1e-5},
    "centimetres": {"scale": 100},
    "huge": {"scale": 1e6},
    "aside": {"shift": (3000, -3000, 0)},
    "map": {"origin": (1e7, 5e6, 30)},
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("suffix", ["ply", "splat", "spz", "sog"])
def test_an_export_keeps_the_world_or_states_the_way_back(tmp_path, caplog, suffix, world):
    scene = splats.moved(splats.scene(0), **WORLDS[world])
    back, camera = Scene.load(exported(scene, tmp_path / f"a.{suffix}")), scene.shots[0].camera
    stated = re.search(r"by (\S+) and add (\[.*\])", caplog.text)
    assert not (stated and world in ("plain", "centimetres"))
    if stated and suffix != "sog":  # whose meta.json records it
        back = splats.moved(back, scale=float(stated[1]), origin=json.loads(stated[2]))
    assert splats.likeness(scene, back, camera) > 36


@pytest.mark.parametrize("suffix", ["spz", "sog"])
def test_a_far_sky_is_drawn_in_and_neither_wraps_nor_blurs_the_rest(tmp_path, caplog, suffix):
    g = splats.scene(0).gaussians
    means, scales = g.means.copy(), g.log_scales.copy()
    means[-1], scales[-1] = (3e8, -1e8, 0), np.log(3e7)
    scene = replace(splats.scene(0), gaussians=replace(g, means=means, log_scales=scales))
    back = Scene.load(exported(scene, tmp_path / f"a.{suffix}"))
    assert "1 Gaussians were too far" in caplog.text
    sky, size = back.gaussians.means[-1], np.exp(back.gaussians.log_scales[-1, 0])
    np.testing.assert_allclose(sky / size, (10, -10 / 3, 0), rtol=0.05, atol=0.01)
    assert splats.likeness(scene, back, scene.shots[0].camera) > 36


@pytest.mark.parametrize("suffix", ["spz", "sog"])
def test_gaussians_of_no_size_keep_their_arrangement(tmp_path, suffix):
    g = splats.scene(0).gaussians[::20]
    back = Scene.load(exported(Scene(replace(g, log_scales=g.log_scales - 30)), tmp_path / f"a.{suffix}"))
    shapes = [(m - m.mean(axis=0)) / m.std(axis=0) for m in (g.means, back.gaussians.means)]
    np.testing.assert_allclose(*shapes, atol=0.01)


def test_colours_beyond_a_format_are_reported(tmp_path, caplog):
    g = splats.scene(1).gaussians[:10]
    Scene(replace(g, harmonics=g.harmonics + np.float32(2))).export(tmp_path / "a.spz")
    assert "colours of 10 Gaussians were clipped" in caplog.text


@pytest.mark.parametrize("suffix", ["ply", "splat", "spz", "sog"])
def test_one_gaussian_is_enough(tmp_path, suffix):
    g = splats.scene().gaussians[:1]
    back = Scene.load(exported(Scene(g), tmp_path / f"A.{suffix.upper()}"))
    np.testing.assert_allclose(back.gaussians.means, g.means, atol=1e-3)
    assert back.unit > 0


@pytest.mark.parametrize("suffix", able_to("write"))
def test_an_empty_scene_is_refused_and_leaves_no_file(tmp_path, suffix):
    empty = Gaussians(*(np.zeros(shape) for shape in ((0, 3), (0, 4), (0, 3), 0, (0, 1, 3))))
    with pytest.raises(InputError, match="no Gaussians"):
        Scene(empty).export(tmp_path / f"a{suffix}")
    assert not list(tmp_path.iterdir())


def test_an_unknown_suffix_is_told_only_those_that_are_written():
    with pytest.raises(InputError, match=r"ends in \.glb, \.html, \.json, \.mesh\.ply, \.obj, "):
        splats.scene().export("a.fbx")


def test_one_new_file_adds_a_format(tmp_path, monkeypatch):
    (tmp_path / "tally.py").write_text('SUFFIXES = (".tally",)\nwrite = lambda _, scene: b"|" * len(scene.gaussians)')
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "able_to", formats.able_to.__wrapped__)
    scene = splats.scene(0, 48)
    assert fewsplat.export(scene, tmp_path / "a.tally").stat().st_size == len(scene.gaussians)
