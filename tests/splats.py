"""An untrained splat of the ray-cast scene: lopsided, with turned Gaussians and view-dependent colour."""

from dataclasses import replace
from functools import cache

import numpy as np
import raycast
from scipy.spatial.transform import Rotation

from fewsplat import Scene
from fewsplat.geometry.camera import rigid
from fewsplat.scene.gaussians import Gaussians
from fewsplat.scene.motion import Block, Motion
from fewsplat.scene.scene import Shot

BACKDROP = 50


def views():
    """The first and last make the splat; the middle one is the test view."""
    return raycast.views(3, 120, 90)


@cache
def scene(degree=3, width=120):
    rng, seen = np.random.default_rng(0), raycast.views(3, width, width * 3 // 4)[::2]
    means = np.concatenate([v.camera.unproject(v.camera.pixel_centres(), v.depth).reshape(-1, 3) for v in seen])
    sizes = np.concatenate([v.depth.ravel() / v.camera.fx for v in seen])
    colours = np.concatenate([v.pixels.reshape(-1, 3) / 255 for v in seen])
    # A red backdrop hangs in front, where it cannot be missed.
    means = np.r_[means, rng.normal((-0.3, -0.9, -1), 0.05, (BACKDROP, 3))]
    sizes, colours = np.r_[sizes, [0.1] * BACKDROP], np.r_[colours, [(1, 0, 0)] * BACKDROP]
    n, k = len(means), (degree + 1) ** 2
    harmonics = 0.06 * np.sin(means @ rng.normal(size=(3, 3 * k)) / 2).reshape(n, k, 3)
    harmonics += rng.normal(0, 0.01, (n, k, 3))
    harmonics[:, 0] = (colours - 0.5) / 0.28209479
    scales = np.log(sizes[:, None] * (0.9, 0.5, 0.3))
    parts = means, rng.normal(size=(n, 4)), scales, rng.normal(2, 0.5, n), harmonics
    shots = tuple(Shot(view.name, view.camera) for view in seen)
    return Scene(Gaussians(*map(np.float32, parts)), shots, unit=4.0, backdrop=BACKDROP)


def moved(scene, scale=1.0, shift=(0, 0, 0), origin=(0, 0, 0), turn=(0, 0, 0)):
    """The scene in the world `scale * turn(X) + shift + origin`. Harmonics are not turned."""
    g, turn = scene.gaussians, Rotation.from_rotvec(turn)
    quats = (turn * Rotation.from_quat(g.quats, scalar_first=True)).as_quat(scalar_first=True)
    means = scale * turn.apply(g.means.astype(np.float64)) + shift
    g = replace(
        g, means=np.float32(means), quats=np.float32(quats), log_scales=g.log_scales + np.float32(np.log(scale))
    )

    def camera(c):
        rotation = c.rotation @ turn.as_matrix().T
        return c.posed(rigid(rotation, -rotation @ (scale * turn.apply(c.centre) + shift + origin)))

    shots = tuple(replace(shot, camera=camera(shot.camera)) for shot in scene.shots)
    return replace(scene, gaussians=g, shots=shots, origin=np.float64(origin), unit=scene.unit * scale)


def moving(scene):
    """The red blob crosses the picture in five frames."""
    blob, ones = scene.gaussians[-BACKDROP:], np.ones(BACKDROP, np.float32)
    block = Block(range(5), blob, np.outer(ones, np.float32([0.1, 0.2, 0])), 0 * ones, 5 * ones)
    return replace(scene, gaussians=scene.foreground, backdrop=0, motion=Motion([block], fps=5))


def likeness(a, b, camera):
    """PSNR between two scenes' renders."""
    return psnr(a.render(camera).pixels, replace(b, unit=a.unit).render(camera).pixels)


def psnr(a, b):
    return -10 * np.log10(max(np.mean((a / 255 - b / 255) ** 2), 1e-10))
