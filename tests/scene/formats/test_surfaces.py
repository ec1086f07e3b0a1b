"""Point clouds and meshes, read by trimesh and measured against the ray caster."""

from dataclasses import replace

import numpy as np
import pytest
import splats
import trimesh

from fewsplat import InputError, Scene
from fewsplat.geometry.lookup import sightings


def against_truth(points, colours):
    """At the test view: each visible point's relative depth error and colour error, and the share covered."""
    view = splats.views()[1]
    inside, at, z = sightings(view.camera, points)
    errors = z / view.depth[at] - 1
    seen = errors < 0.1
    covered = np.zeros(view.depth.shape, bool)
    covered[at[0][seen], at[1][seen]] = True
    blocks = covered.reshape(15, 6, 20, 6).any(axis=(1, 3))
    return errors[seen], np.abs(colours[inside, :3].astype(int) - view.pixels[at])[seen], blocks.mean()


@pytest.mark.parametrize("name", ["points.ply", "a.mesh.ply", "a.obj"])
def test_a_surface_lies_on_the_true_one_in_its_colours_without_the_backdrop(tmp_path, name):
    splats.scene(0).export(tmp_path / name)
    surface = trimesh.load(tmp_path / name, process=False)
    errors, tints, covered = against_truth(np.array(surface.vertices), surface.visual.vertex_colors)
    assert np.median(np.abs(errors)) < 0.01
    assert np.mean(np.abs(errors) < 0.05) > 0.95
    assert np.median(tints) < 20  # of 255; the splat is softer than the photo
    assert covered > 0.95
    assert np.linalg.norm(surface.vertices - (-0.3, -0.9, -1), axis=1).min() > 0.5


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_a_mesh_is_joined_up_and_faces_the_cameras_in_any_world(tmp_path, scale):
    scene = splats.moved(splats.scene(0), scale, origin=(1e7, 0, 0), turn=(1, 2, 0))
    scene.export(tmp_path / "a.obj")
    mesh = trimesh.load(tmp_path / "a.obj", process=False)
    towards = scene.shots[0].camera.centre - mesh.triangles_center
    assert np.mean((mesh.triangles_cross * towards).sum(axis=1) > 0) > 0.9
    assert np.mean(np.bincount(mesh.edges_unique_inverse) == 2) > 0.9
    assert np.median(np.linalg.norm(towards, axis=1)) == pytest.approx(5.5 * scale, rel=0.15)


def test_a_scene_without_cameras_gives_its_centres_but_no_mesh(tmp_path):
    scene = Scene(splats.scene(0).gaussians)
    scene.export(tmp_path / "points.ply")
    np.testing.assert_array_equal(trimesh.load(tmp_path / "points.ply").vertices, scene.gaussians.means)
    with pytest.raises(InputError, match="needs cameras"):
        scene.export(tmp_path / "mesh.ply")


def test_a_mesh_of_nothing_solid_is_refused(tmp_path):
    scene = splats.scene(0)
    faint = replace(scene.gaussians, opacity_logits=scene.gaussians.opacity_logits - 20)
    with pytest.raises(InputError, match="no solid surface"):
        replace(scene, gaussians=faint).export(tmp_path / "mesh.ply")
