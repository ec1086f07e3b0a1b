import numpy as np
from scipy.spatial.transform import Rotation

from fewsplat.geometry.camera import Camera, look_at
from fewsplat.geometry.lookup import sightings
from fewsplat.geometry.rotations import facing, from_axis_angle
from fewsplat.raster.projection import rotation

RANDOM = np.random.default_rng(0)
CAMERA = Camera(40, 30, 50, 55, 18, 16, look_at(np.array([1.0, 2, -3]), np.zeros(3), np.eye(3)[1]))


def test_projection_undoes_unprojection_in_any_world():
    pixels, depth = CAMERA.pixel_centres(), RANDOM.uniform(1, 5, (30, 40))
    points, origin = CAMERA.unproject(pixels, depth), np.array([5.0, -7, 2])
    found, z = CAMERA.rebased(origin, 4).project((points - origin) / 4)
    np.testing.assert_allclose(found, pixels, atol=1e-9)
    np.testing.assert_allclose(4 * z, depth)


def test_sightings_leave_out_what_is_beside_or_behind():
    points = CAMERA.unproject(np.array([[3.9, 7.1], [40.1, 7], [3, -0.1], [3, 7]]), np.array([2, 2, 2, -2.0]))
    inside, (rows, columns), depth = sightings(CAMERA, points)
    assert (inside.tolist(), rows.tolist(), columns.tolist(), depth.round(9).tolist()) == ([0], [7], [3], [2])


def test_rotations_agree_with_scipy():
    for vector in [np.zeros(3), *RANDOM.normal(size=(5, 3))]:
        np.testing.assert_allclose(from_axis_angle(vector), Rotation.from_rotvec(vector).as_matrix(), atol=1e-12)
    quat = RANDOM.normal(size=4)
    np.testing.assert_allclose(rotation(tuple(quat)), Rotation.from_quat(quat[[1, 2, 3, 0]]).as_matrix())


def test_facing_puts_the_third_axis_on_the_normal_and_the_second_across_the_lean():
    normals, along = RANDOM.normal(size=(2, 50, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    axes = Rotation.from_quat(facing(normals, along)[:, [1, 2, 3, 0]]).as_matrix()
    np.testing.assert_allclose(np.abs((axes[..., 2] * normals).sum(axis=1)), 1)
    np.testing.assert_allclose((axes[..., 1] * along).sum(axis=1), 0, atol=1e-9)
