"""How loosely the matches fix each camera beside the others."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.poses.bundle import State
from fewsplat.poses.slopes import LENS, WIDTH

_REACH = 2
"""In links. Along a walk small doubts add up without harming the scene, so a camera is judged from this near."""


def doubts(state: State) -> Array:
    """(V,) in degrees: the standard deviation of each rotation or, if larger, of the position as seen from the scene.

    The link with the most parallax fixes the frame and the scale. A link on the way may do so for the cameras
    beyond it, but they are no surer than it is: so one loose joint leaves all that follows in doubt.
    """
    model, count = state.model, len(state.model.lenses)
    parallax = state.sight.parallax(state.nearness).clip(0, 0.1) * (state.squares < 10)
    ties = np.full((count, count), -1.0)
    for source, target, run in state.sight.tracks.links:
        ties[source, target] = parallax[run].sum()
    root, partner = divmod(int(ties.argmax()), count)
    ties, placed = np.maximum(ties, ties.T), np.array(list(model.poses))
    covariance, doubt = _covariance(state, root, partner), np.full(count, np.inf)
    doubt[placed] = _beside(state, covariance, root, partner, placed)

    rings, reached = [], np.isin(np.arange(count), (root, partner))
    while len(ring := np.flatnonzero((ties[reached] >= 0).any(axis=0) & ~reached)):
        rings.append((ring, np.where(reached, ties[ring], -1).argmax(axis=1)))
        reached[ring] = True
    for (ring, parents), (beyond, _) in zip(rings, rings[_REACH:], strict=False):
        for photo, parent in zip(ring.tolist(), parents, strict=True):
            local = _beside(state, covariance, photo, parent, beyond).clip(max(doubt[photo], doubt[parent]))
            doubt[beyond] = np.minimum(doubt[beyond], local)
    return doubt


def _covariance(state: State, root: int, partner: int) -> Array:
    """(V, V, 6, 6) of the turns and moves, with the root's pose and its distance from the partner held."""
    model, count = state.model, len(state.model.lenses)
    hessian = state.equations(1e-12, np.linalg.inv(model.lens_covariance(wary=True)))[0]
    held, centre = root * WIDTH + np.arange(LENS), partner * WIDTH + np.arange(3, LENS)
    baseline = model.camera(partner).centre - model.camera(root).centre
    hessian[centre[:, None], centre] += 1e8 * np.outer(baseline, baseline) / (baseline @ baseline + 1e-9) ** 2
    hessian[held, held] *= 1e9
    return np.linalg.inv(hessian).reshape(count, WIDTH, count, WIDTH).swapaxes(1, 2)[..., :LENS, :LENS]


def _beside(state: State, covariance: Array, root: int, partner: int, photos: Array) -> Array:
    """The doubts of `photos` in the frame that `root` and its distance from `partner` fix."""
    cameras, origin = [state.model.camera(photo) for photo in photos], state.model.camera(root).centre
    offsets = np.array([camera.centre for camera in cameras]) - origin
    baseline = state.model.camera(partner).centre - origin
    stretch = offsets[:, :, None] * baseline / (baseline @ baseline + 1e-9)
    # How a photo's turn and move in that frame follow its own, the root's and the partner's.
    slopes = np.zeros((len(photos), 3, LENS, LENS))
    slopes[:, 0], slopes[:, 1] = np.eye(LENS), -np.eye(LENS)
    slopes[:, 1, 3:, :3] = np.cross(np.eye(3), offsets[:, None])
    slopes[:, 1, 3:, 3:] += stretch
    slopes[:, 2, 3:, 3:] = -stretch
    # Sideways only: along the view, a doubt in position is one in focal length, and changes little.
    across = np.array([camera.rotation[:2] for camera in cameras]) / state.distances[photos, None, None]
    three = np.stack(np.broadcast_arrays(photos, root, partner), axis=1)
    blocks = covariance[three[:, :, None], three[:, None]]
    parts = slopes[:, :, :3], across[:, None] @ slopes[:, :, 3:]
    variances = [np.einsum("naij,nabjk,nbik->n", part, blocks, part) for part in parts]
    return np.degrees(np.sqrt(np.abs(variances).max(axis=0)))
