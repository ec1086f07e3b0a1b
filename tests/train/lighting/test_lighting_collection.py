"""What is sky, a wall, a passer-by or clutter, before any training."""

from dataclasses import replace

import numpy as np
import pytest
import raycast_sun

from fewsplat.train.lighting.collection import Collection

CREAM = 0.7, 0.6, 0.4


def blank(view):
    """Where stereo finds nothing to match."""
    return np.abs(np.gradient(view.reflectance.sum(axis=2))).sum(axis=0) < 1e-6


def collected(views, unverified=blank):
    capture, priors = raycast_sun.exact(views)
    priors = [replace(p, trust=np.minimum(p.trust, 2 - unverified(v))) for p, v in zip(priors, views, strict=True)]
    return Collection(capture.photos, priors)


def test_a_blank_wall_is_neither_sky_nor_clutter():
    views = raycast_sun.views(4, 128, 96, paint=CREAM)
    collection = collected(views)
    high = np.stack([collection.compass.elevations(view.camera) > -5 for view in views])
    wall, sky = high & [blank(view) & (view.depth > 0) for view in views], high & [view.depth == 0 for view in views]
    assert np.stack(collection.skies)[wall].mean() < 0.1 < 0.8 < np.stack(collection.skies)[sky].mean()
    assert np.stack(collection.clutter)[wall].mean() < 0.1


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
