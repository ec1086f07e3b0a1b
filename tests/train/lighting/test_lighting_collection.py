"""What is sky, a wall, a passer-by or clutter, before any training."""

from dataclasses import replace

import numpy as np
import pytest
import raycast
import raycast_sun

from fewsplat.depth.estimate import estimate_priors
from fewsplat.train.lighting.collection import Collection

CREAM, WHITE, BLUE = (0.7, 0.6, 0.4), (0.85, 0.85, 0.85), (0.3, 0.45, 0.8)


def blank(view):
    """Where stereo finds nothing to match."""
    return np.abs(np.gradient(view.reflectance.sum(axis=2))).sum(axis=0) < 1e-6


def collected(views, unverified=blank):
    capture, priors = raycast_sun.exact(views)
    priors = [replace(p, trust=np.minimum(p.trust, 2 - unverified(v))) for p, v in zip(priors, views, strict=True)]
    return Collection(capture.photos, priors)


@pytest.mark.parametrize("paint", [CREAM, WHITE, BLUE])
def test_a_blank_wall_is_neither_sky_nor_clutter(paint):
    views = raycast_sun.views(4, 128, 96, paint=paint)
    capture = raycast.capture(views)
    collection = Collection(capture.photos, estimate_priors(capture))
    high = np.stack([collection.compass.elevations(view.camera) > -5 for view in views])
    wall, sky = high & [blank(view) & (view.depth > 0) for view in views], high & [view.depth == 0 for view in views]
    assert np.stack(collection.skies)[wall].mean() < 0.1 < 0.8 < np.stack(collection.skies)[sky].mean()
    assert np.stack(collection.clutter)[wall].mean() < 0.1


@pytest.mark.parametrize(
    ("wall", "raised"),
    [
        pytest.param(((-9, -9, 1.4), (9, 1, 2)), 0, id="it holds signs"),
        pytest.param(((-1.8, -9, -0.7), (1.8, 1, 2)), 0, id="it stands on near ground"),
        pytest.param(((-1.8, -2, 1.4), (1.8, 1, 2)), 45, id="one photo shows its top"),
    ],
)
def test_a_white_wall_that_leaves_the_frame_is_known_by_one_clue(wall, raised, monkeypatch):
    monkeypatch.setattr(raycast_sun, "BOXES", (raycast_sun.BOXES[0], wall))
    cameras = [raycast.arc_camera(degrees, 128, 96) for degrees in (-12, 0, 12)]
    cameras[1] = replace(cameras[1], cy=cameras[1].cy + raised)
    views = [raycast_sun.cast(camera, raycast_sun.daylight(10, 30), paint=WHITE) for camera in cameras]
    skies = np.stack(collected(views).skies)
    assert skies[np.stack([view.depth > 0 for view in views])].mean() < 0.02


def test_ground_that_only_lacks_a_second_photo_stays_sharp():
    views = raycast_sun.views(4, 128, 96)[:2]
    collection = collected(views, lambda view: np.broadcast_to(np.arange(128) > 95, view.depth.shape))
    assert collection.clutter[0][views[0].depth > 0].mean() < 0.01


def test_a_sunset_is_sky_where_other_photos_show_sky():
    first, *rest = raycast_sun.views(6, 128, 96)
    sky = first.depth == 0
    evening = replace(first, pixels=np.where(sky[..., None], np.uint8([250, 170, 110]), first.pixels))
    collection = collected([evening, first, *rest])
    assert collection.skies[0][sky & (collection.compass.elevations(first.camera) > -5)].mean() > 0.9


def test_a_passer_by_with_verified_depth_is_dropped_and_the_ground_stays_sharp():
    views = raycast_sun.views(6, 128, 96, crowd=3)
    collection = collected(views, lambda view: view.people & (view is not views[2]))
    kept, people = collection.priors[2].depth > 0, views[2].people
    assert kept[people].mean() < 0.3
    assert kept[~people & (views[2].depth > 0)].mean() == pytest.approx(1, abs=0.01)
    assert collection.clutter[2][~people].mean() < 0.02
