"""The graph's edges against brute force, and its gradient against an autograd twin of the energy."""

import numpy as np
import pytest
import raycast
import torch
from gpu_watch import watched
from torch.nn.functional import smooth_l1_loss

from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.refine import energy
from fewsplat.depth.refine.descent import descend, loops
from fewsplat.depth.refine.graph import SIDES, Surface, build
from fewsplat.depth.refine.levels import refine
from fewsplat.depth.refine.matches import choose_partners, stereo_matches
from fewsplat.kernels.device import using

PARTNERS = [[1, 2], [0, 2], [0, 1]]


def priors_of(views, trust, factors=(1, 1, 1)):
    return [
        DepthPrior(np.float32(v.depth * factor), np.full(v.depth.shape, trust, np.uint8), v.normal)
        for v, factor in zip(views, factors, strict=True)
    ]


def surface_of(view, factor=1.0, freedom=1.0):
    depth, normal = view.depth * (factor / 4), np.float32(view.normal @ view.camera.rotation)
    camera = view.camera.rebased(np.zeros(3), 4)
    return Surface(camera, view.pixels / np.float32(255), depth, normal, np.full_like(depth, freedom))


@pytest.fixture(scope="module")
def built():
    sizes = (-4, 64, 48), (0, 47, 61), (4, 80, 45)
    views = [raycast.cast(raycast.arc_camera(*size)) for size in sizes]
    surfaces = [surface_of(v) for v in views]
    for surface in surfaces:
        surface.depth[5:9, 10:20] = 0
    matches = stereo_matches([v.camera for v in views], priors_of(views, VERIFIED), PARTNERS)[::7]
    return surfaces, *build(surfaces, PARTNERS, matches)


def twin(graph, state, centres, scales):
    """The energy as docs/monocular.md states it."""
    names = "rays", "normals", "radii", "pace", "sides", "nearest", "closeness"
    flat = {name: torch.tensor(getattr(graph, name)).reshape(-1, state[0].numel()) for name in names}
    points, normals = state[:3].flatten(1).T, state[3:].flatten(1).T
    stride = state.shape[2]

    def soft(x, softness=energy.POINT_SOFTNESS):
        x = x if x.ndim == 1 else (x.square().sum(1) + 1e-30).sqrt()
        return smooth_l1_loss(x, torch.zeros_like(x), reduction="none", beta=softness)

    def off_plane(i, j):
        return soft((normals[i] * (points[j] - points[i])).sum(1))

    def g(i, j):
        return off_plane(i, j) + energy.BEND * soft(normals[j] - normals[i], energy.NORMAL_SOFTNESS)

    i, j = torch.tensor(graph.ends).long()
    planar = (torch.tensor(graph.strengths) * g(i, j)).sum()
    for weights, (down, right) in zip(flat["sides"], SIDES, strict=True):
        i = weights.nonzero()[:, 0]
        j = i + down * stride + right
        planar = planar + (weights[i] * (g(i, j) + g(j, i))).sum()
    for weights, nodes in zip(flat["closeness"], flat["nearest"].long(), strict=True):
        i = weights.nonzero()[:, 0]
        planar = planar + (weights[i] * (g(i, nodes[i]) + off_plane(nodes[i], i))).sum()
    total = energy.PLANAR * planar
    for view, (centre, scale) in enumerate(zip(centres, scales, strict=True)):
        i = (flat["pace"][0] > 0) & (torch.tensor(graph.views).repeat_interleave(stride) == view)
        astray = torch.linalg.cross(flat["rays"].T[i].double(), points[i] - centre)
        stretch = (points[i] - points[i].mean(0)).norm(dim=1) - scale * flat["radii"][0, i]
        turned = soft(normals[i] - flat["normals"].T[i], energy.NORMAL_SOFTNESS)
        total = total + (energy.RAY * soft(astray) + energy.SIMILAR * soft(stretch) + energy.NORMAL * turned).sum()
    return total


def test_the_gradient_is_that_of_the_energy(built, back_end):
    surfaces, graph, state, places = built
    live = graph.pace > 0
    noise = np.random.default_rng(0).normal(size=state.shape) * np.repeat([2e-3, 3e-2], 3)[:, None, None]
    state = np.float32(state + noise)
    centres, scales = np.array([s.camera.centre for s in surfaces]), np.array([1.02, 0.97, 1.0])
    means = [state[:3, *place][:, live[place]].mean(axis=1, dtype=np.float64) for place in places]
    on = loops(graph)
    d_state, frames = on.zeros(state.shape), on.put(np.float32(np.column_stack([centres, means, scales])))
    d_frames, d_state = on.fetch(on.gradient(on.put(state), frames, d_state)), on.fetch(d_state)
    for place, d_frame in zip(places, d_frames, strict=True):
        d_state[:3, *place] += d_frame[:3, None, None] * live[place] / live[place].sum()

    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (state, scales)]
    twin(graph, leaves[0], torch.tensor(centres), leaves[1]).backward()
    assert graph.strengths.sum() > 100 and graph.closeness.sum() > 100
    difference = np.abs(d_state - leaves[0].grad.numpy())
    assert difference.max() < 0.2 and difference.mean() < 1e-3  # the weakest term's gradient is 0.1
    np.testing.assert_allclose(d_frames[:, 3], leaves[1].grad, rtol=1e-3, atol=1e-2)


def test_nearest_neighbours_are_mutual_near_and_in_other_views(built):
    _, graph, state, _ = built
    linked = graph.closeness.reshape(4, -1) > 0
    i, j = np.nonzero(linked)[1], graph.nearest.reshape(4, -1)[linked]
    assert set(zip(i, j, strict=True)) == set(zip(j, i, strict=True))
    points, views = state[:3].reshape(3, -1).T, np.repeat(graph.views, state.shape[2])
    assert (views[i] != views[j]).all()
    nodes, ranks = np.flatnonzero(graph.pace), []
    for a, b in zip(i[::50], j[::50], strict=True):
        distances = np.linalg.norm(points[nodes[views[nodes] != views[a]]] - points[a], axis=1)
        ranks.append((distances < np.linalg.norm(points[b] - points[a]) * 0.999).sum())
    assert np.mean(np.array(ranks) < 4) > 0.95


def test_a_view_that_is_off_is_pulled_onto_verified_ones_which_stay():
    views = raycast.views(3)
    cameras, truth = [v.camera for v in views], priors_of(views, VERIFIED)
    given = [truth[0], priors_of(views, PROPOSED, (1, 1.02, 1))[1], truth[2]]
    partners = choose_partners(cameras, truth)
    refined = refine(raycast.capture(views).photos, given, partners, stereo_matches(cameras, truth, partners))
    errors = [np.median(np.abs(r.depth / v.depth - 1)) for r, v in zip(refined, views, strict=True)]
    assert errors[1] < 0.003 and max(errors[0], errors[2]) < 0.001
    assert np.median((refined[1].normal * views[1].normal).sum(-1)) > 0.999


def test_the_gpu_descends_to_the_true_surface_as_the_cpu_does(gpu):
    views = raycast.views(2, 47, 39)
    surfaces = [surface_of(views[0], 1.0, 0.05), surface_of(views[1], 1.01, 1.0)]
    matches = stereo_matches([v.camera for v in views], priors_of(views, VERIFIED, (1, 1)), [[1], [0]])
    graph, state, places = build(surfaces, [[1], [0]], matches)
    truth = build([surface_of(v, 1.0, 1.0) for v in views], [[1], [0]], matches)[1]
    centres = np.array([s.camera.centre for s in surfaces])
    moved = descend(graph, state, centres, 12, 5e-3)
    with using("cpu"):
        expected = descend(graph, state, centres, 12, 5e-3)
    assert np.abs(moved - expected).mean() < np.abs(expected - state).mean() / 20  # Adam amplifies rounding
    before, after = (np.median(np.linalg.norm((x - truth)[:3, *places[1]], axis=0)) for x in (state, moved))
    assert after < before / 3


@pytest.mark.parametrize("edges", [0, None])
def test_a_gpu_step_is_the_cpus_with_no_stray_access_and_no_race(gpu, built, edges):
    surfaces, graph, state, _ = built
    graph = graph._replace(ends=graph.ends[:, :edges], strengths=graph.strengths[:edges])
    state = np.float32(state + np.random.default_rng(0).normal(0, 2e-3, state.shape) * (graph.pace > 0))
    arguments = graph, state, np.array([s.camera.centre for s in surfaces]), 2, 5e-3
    with watched():
        moved = descend(*arguments)
    with using("cpu"):
        assert np.isclose(moved, descend(*arguments), atol=1e-5).mean() > 0.999
    np.testing.assert_array_equal((moved != state)[:3].any(0), graph.pace > 0)
