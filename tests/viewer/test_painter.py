import numpy as np
import splats

from fewsplat.scene.viewpoint import viewpoints
from fewsplat.viewer.painter import Painter
from fewsplat.viewer.previews import Preview
from fewsplat.viewer.stage import Stage


def test_what_moves_does_not_borrow_the_trust_of_what_is_behind_it():
    scene = splats.moving(splats.scene(0, 48))
    (camera, *_), down, distance = viewpoints(scene)
    previews = {shot.name: Preview(np.empty(0), np.full((36, 48), 2, np.uint8)) for shot in scene.shots}
    painter = Painter(scene, Stage.before(camera, down, distance), previews, "trust", frame=4)
    background = scene.renderer(camera).depth
    assert np.abs(scene.render(camera, 4).depth - background).max() > 1
    np.testing.assert_allclose(painter.render(camera).depth, background, rtol=1e-5)
