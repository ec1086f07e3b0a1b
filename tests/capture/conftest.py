from types import SimpleNamespace

import numpy as np
import pytest
import raycast

from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.runtime.errors import InputError


@pytest.fixture
def views():
    return raycast.views()


@pytest.fixture
def scene(tmp_path, views):
    """The clean input: four PNG photos and a text model."""
    return raycast.write(tmp_path / "scene", views)


@pytest.fixture
def load():
    return lambda path, **settings: load_capture(path, CaptureSettings(**settings))


@pytest.fixture
def check(load):
    def same_camera(a, b):
        assert (a.width, a.height) == (b.width, b.height)
        np.testing.assert_allclose(a.intrinsics, b.intrinsics, atol=1e-6)
        np.testing.assert_allclose(a.cam_from_world, b.cam_from_world, atol=1e-6)

    def same(photos, views, error=0):
        """Cameras agree, and pixels differ by at most `error` levels on average."""
        for photo, view in zip(photos, views, strict=True):
            same_camera(photo.camera, view.camera)
            assert photo.pixels.dtype == np.uint8
            assert np.abs(photo.pixels.astype(float) - view.pixels).mean() <= error

    def stops(path, match, **settings):
        with pytest.raises(InputError, match=match) as stop:
            load(path, **settings)
        assert "\n" not in str(stop.value)

    return SimpleNamespace(same=same, same_camera=same_camera, stops=stops)
