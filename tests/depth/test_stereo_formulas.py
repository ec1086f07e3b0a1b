"""The shared formulas, run on plain arrays and checked against the camera model."""

import numpy as np
import pytest
import raycast

from fewsplat.depth.stereo.formulas import correlation_cost, jacobian, parallax, plane_from, transfer
from fewsplat.depth.stereo.sources import warp

HERE, THERE = raycast.arc_camera(-12), raycast.arc_camera(20, 90, 140)
WARP = warp(HERE, THERE).ravel()
U, V, Q = np.random.default_rng(0).uniform((0, 0, 0.15), (199, 149, 0.4), (50, 3)).T
GU, GV = 4e-4, -7e-4


def seen_there(u, v, q):
    """(x, y, inverse depth) in the other view, by way of the world."""
    pixels, depth = THERE.project(HERE.unproject(np.column_stack([u, v]) + 0.5, 1 / q))
    return np.array([*(pixels - 0.5).T, 1 / depth])


def change(du=0.0, dv=0.0, dq=0.0, step=1e-5):
    ahead, behind = (seen_there(U + s * du, V + s * dv, Q + s * dq) for s in (step, -step))
    return (ahead - behind) / (2 * step)


def test_transfer_agrees_with_unprojecting_and_projecting():
    x, y, ratio = transfer(WARP, U, V, Q)
    np.testing.assert_allclose([x, y, Q * ratio], seen_there(U, V, Q), atol=1e-9)


def test_parallax_and_jacobian_agree_with_finite_differences():
    point = transfer(WARP, U, V, Q)
    xu, xv, yu, yv = jacobian(WARP, *point, GU, GV)
    np.testing.assert_allclose(parallax(WARP, *point), change(dq=1)[:2], atol=1e-4)
    np.testing.assert_allclose([xu, yu], change(du=1, dq=GU)[:2], atol=1e-6)
    np.testing.assert_allclose([xv, yv], change(dv=1, dq=GV)[:2], atol=1e-6)


def test_a_plane_taken_to_the_other_view_holds_the_same_points():
    x, y, expected = seen_there(U + 9, V - 5, Q + 9 * GU - 5 * GV)
    q, _, _ = plane_from(warp(THERE, HERE).ravel(), x, y, U, V, (Q, GU, GV))
    np.testing.assert_allclose(q, expected, rtol=1e-9)


def test_the_cost_is_one_minus_correlation_on_tensors_too():
    import torch

    a, b = np.random.default_rng(1).normal(size=(2, 25))
    (variance, covariance), (_, other) = torch.tensor(np.cov(a, a + b))
    assert correlation_cost(covariance, variance, other, 0) == pytest.approx(1 - np.corrcoef(a, a + b)[0, 1])
