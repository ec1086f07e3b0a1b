"""Each back end's kernels against the torch twin, through the public function."""

import numpy as np
import pytest
import torch

from fewsplat.geometry.camera import Camera, look_at
from fewsplat.kernels.device import network_device
from fewsplat.raster import twin
from fewsplat.raster.api import rasterization
from fewsplat.raster.inputs import Frustum

pytestmark = pytest.mark.usefixtures("back_end")

POSE = look_at(np.array([0.4, -0.3, -3.0]), np.zeros(3), np.array([0.1, 1.0, 0.0]))
CAMERA = Camera(43, 21, 40.0, 44.0, 18.3, 12.1, POSE)


def gaussians(count=150, colours=(3,), size=0.12, spread=1.2, seed=0):
    random = np.random.default_rng(seed)
    values = {
        "means": random.normal(0, spread, (count, 3)),
        "quats": random.normal(0, 1, (count, 4)),
        "scales": size * np.exp(random.normal(0, 0.7, (count, 3))),
        "opacities": random.uniform(0, 1.1, count).clip(max=1),
        "colors": random.normal(0.2, 0.5, (count, *colours)),
        "viewmats": POSE[None],
    }
    return {name: torch.tensor(value, dtype=torch.float32).double() for name, value in values.items()}


def draw(scene, camera=CAMERA, **options):
    device = network_device()
    options |= scene | {"Ks": torch.tensor(camera.intrinsics).expand(len(scene["viewmats"]), 3, 3)}
    options = {name: value.to(device) if torch.is_tensor(value) else value for name, value in options.items()}
    colours, alphas, meta = rasterization(width=camera.width, height=camera.height, **options)
    return colours.cpu(), alphas.cpu(), {name: torch.as_tensor(value).cpu() for name, value in meta.items()}


def by_kernels(scene, degree):
    colours, alphas, _ = draw(scene, sh_degree=degree, render_mode="RGB+D", near_plane=0.2)
    return torch.cat([colours, alphas], dim=-1)[0]


def by_twin(scene, degree):
    *shape, colours, (pose,) = scene.values()
    if degree is not None:
        colours = twin.shade(shape[0], colours[:, : (degree + 1) ** 2], pose)
    return twin.rasterise(*shape, colours, pose, Frustum(CAMERA, near=0.2))


def with_gradients(function, scene, degree=None):
    leaves = {name: value.clone().requires_grad_() for name, value in scene.items()}
    image = function(leaves, degree)
    upstream = torch.tensor(np.random.default_rng(1).normal(size=image.shape))
    return image.detach(), dict(zip(leaves, torch.autograd.grad(image, list(leaves.values()), upstream), strict=True))


CASES = {
    "colour": (gaussians(), None),
    "one channel": (gaussians(colours=(1,)), None),
    "more channels than a cache line": (gaussians(colours=(13,)), None),
    **{f"harmonics of degree {d}": (gaussians(colours=(16, 3), seed=d), d) for d in range(4)},
    "one Gaussian over the whole image": (gaussians(1, size=5, spread=0.1), None),
    "long lists that become opaque": (gaussians(900, size=0.5, spread=0.5), None),
    "smaller than a pixel": (gaussians(400, size=0.003), None),
}


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_match_the_twin(case):
    image, gradients = with_gradients(by_kernels, *CASES[case])
    expected, expected_gradients = with_gradients(by_twin, *CASES[case])
    assert expected[..., -1].max() > 0.05
    # A pixel exactly at a cut-off may fall either side of it in single precision.
    error = (image - expected).abs()
    assert (error > 2e-4).double().mean() < 1e-3 and error.max() < 0.03
    for name, gradient in expected_gradients.items():
        assert (gradients[name] - gradient).norm() < 3e-3 * gradient.norm(), name


def test_a_picture_of_several_groups_of_tiles_each_way_matches_the_twin():
    camera, scene = Camera(70, 67, 90.0, 90.0, 35.0, 33.0, POSE), gaussians(30, spread=0.8)
    *inputs, (pose,) = scene.values()
    expected = twin.rasterise(*inputs, pose, Frustum(camera))
    assert ((draw(scene, camera)[0][0] - expected[..., :3]).abs() > 2e-4).double().mean() < 1e-3


def test_alpha_alone_has_a_gradient():
    def alphas(scene, _):
        return draw(scene, near_plane=0.2)[1][0, ..., 0] + 0 * scene["colors"].sum()

    scene = gaussians(30)
    found, expected = (with_gradients(f, scene)[1] for f in (alphas, lambda *given: by_twin(*given)[..., -1]))
    assert (found["means"] - expected["means"]).norm() < 3e-3 * expected["means"].norm()


def test_tensors_may_have_any_strides_and_the_picture_may_be_changed_in_place():
    def strided(scene, degree):
        wide = {name: torch.stack([value, value], -1).float()[..., 0] for name, value in scene.items()}
        tensors = {name: value.to(network_device()) for name, value in wide.items()}
        view = {"Ks": torch.tensor(CAMERA.intrinsics)[None], "width": CAMERA.width, "height": CAMERA.height}
        return rasterization(**tensors, **view, sh_degree=degree)[0].mul_(2).cpu().double()

    scene = gaussians(30, colours=(9, 3))
    found, expected = (with_gradients(f, scene, 2) for f in (strided, lambda s, d: 2 * draw(s, sh_degree=d)[0]))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_depth_takes_no_background():
    scene, behind = gaussians(30), torch.ones(1, 3).double()
    (both, alphas, _), (depth, _, _) = (draw(scene, render_mode=mode, backgrounds=behind) for mode in ("RGB+D", "D"))
    expected = draw(scene, render_mode="RGB+D")[0]
    torch.testing.assert_close(both, torch.cat([expected[..., :3] + 1 - alphas, depth], -1))
    assert torch.equal(depth, expected[..., 3:]) and depth.max() > 1


def test_a_needle_keeps_its_shape():
    scene = gaussians(1, spread=0.0)
    scene["scales"], scene["opacities"] = (torch.tensor([[300.0, 1e-4, 1e-4]]).double(), torch.tensor([0.9]).double())
    torch.testing.assert_close(by_kernels(scene, None), by_twin(scene, None), atol=2e-3, rtol=0)


@pytest.mark.parametrize("count", [0, 20])
def test_an_empty_view_shows_the_background(count):
    scene = gaussians(count)
    scene["means"] = (scene["means"] - torch.tensor([0, 0, 50])).requires_grad_()
    background = torch.tensor([[0.1, 0.2, 0.3]]).double()
    colours, alphas, meta = draw(scene, backgrounds=background)
    assert (colours == background).all() and not alphas.any() and not meta["radii"].any()
    assert not torch.autograd.grad(colours.sum(), scene["means"])[0].any()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_gaussians_that_are_not_finite_change_nothing_else(bad):
    scene = gaussians(40, colours=(4, 3), spread=0.4)
    without = {key: value if key == "viewmats" else value[5:] for key, value in scene.items()}
    for index, name in enumerate(["means", "quats", "scales", "opacities", "colors"]):
        scene[name][index] = bad
    (image, gradients), (expected, rest) = (with_gradients(by_kernels, s, 1) for s in (scene, without))
    assert torch.equal(image, expected)
    for key, gradient in gradients.items():
        assert gradient.isfinite().all()
        torch.testing.assert_close(gradient[-len(rest[key]) :], rest[key], rtol=1e-3, atol=1e-3)


def test_expected_depth_and_meta_of_one_round_gaussian():
    scene = gaussians(1)
    scene |= {"means": torch.tensor([[0.5, 0.0, 4.0]]), "scales": torch.full((1, 3), 0.2)}
    scene |= {"opacities": torch.tensor([0.8]), "viewmats": torch.eye(4)[None]}
    depth, alphas, meta = draw(scene, render_mode="ED")
    torch.testing.assert_close(depth[alphas > 0], torch.full_like(depth, 4)[alphas > 0], atol=1e-3, rtol=0)
    variance = torch.tensor([(40 * 0.05) ** 2 * (1 + 0.125**2) + 0.3, (44 * 0.05) ** 2 + 0.3])
    torch.testing.assert_close(meta["means2d"][0, 0], torch.tensor([18.3 + 5, 12.1]))
    torch.testing.assert_close(meta["conics"][0, 0, ::2], 1 / variance)
    assert meta["radii"][0, 0].tolist() == (2 * np.log(255 * 0.8) * variance).sqrt().ceil().tolist()


def test_each_camera_of_a_batch_is_drawn_as_it_is_alone():
    scene = gaussians()
    poses = torch.tensor(np.stack([POSE, look_at(np.array([3.0, 0, 0]), np.zeros(3), np.eye(3)[1])]))
    both = draw(scene | {"viewmats": poses})[0]
    assert torch.equal(both, torch.cat([draw(scene | {"viewmats": pose[None]})[0] for pose in poses]))


@pytest.mark.parametrize("name", ["quats", "scales", "opacities", "colors"])
def test_a_wrong_shape_is_named(name):
    scene = gaussians()
    with pytest.raises(ValueError, match=name):
        draw(scene | {name: scene[name][1:]})
