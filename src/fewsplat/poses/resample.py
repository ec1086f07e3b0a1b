"""How far the cameras move when part of each photo is left out.

Rolling shutter and other errors that nothing models are smooth across a photo. They bend a short baseline by
many times its standard deviation, since that assumes independent errors. They also pull each part of a photo its
own way, and that can be measured.
"""

from collections.abc import Iterator

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.poses.bundle import adjust
from fewsplat.poses.fit import LEAST_SUPPORT, Fit
from fewsplat.poses.grow import ROUGH, plausible
from fewsplat.poses.model import Model
from fewsplat.poses.tracks import Tracks

_STEPS = 5
_SHORT = 0.05
"""A baseline under this share of the scene's distance counts in proportion: one of no length has no direction."""


def sway(fit: Fit) -> Array:
    """(V,) in degrees: the most that any baseline of a photo turns, as a root mean square over the omissions."""
    tracks = plausible(fit, ROUGH)
    whole, tied = adjust(fit.model, tracks, _STEPS), np.argwhere(fit.support >= LEAST_SUPPORT)
    directions, lengths = _baselines(whole.model, tied)
    moves = [_baselines(adjust(whole.model, part, _STEPS).model, tied)[0] - directions for part in _parts(tracks)]
    degrees = np.degrees(np.sqrt(np.square(moves).sum(axis=2).mean(axis=0)))
    most = np.zeros(len(fit.support))
    np.maximum.at(most, tied[:, 0], degrees * np.minimum(1, lengths / whole.distances[tied[:, 0]] / _SHORT))
    return most


def _parts(tracks: Tracks) -> Iterator[Tracks]:
    """Without the left, right, top and bottom third of each link's sightings."""
    ranks = np.empty_like(tracks.starts)
    for _, _, run in tracks.links:
        ranks[:, run] = (tracks.starts[:, run].argsort().argsort() + 0.5) / (run.stop - run.start)
    for rank in ranks:
        yield tracks[rank > 1 / 3]
        yield tracks[rank < 2 / 3]


def _baselines(model: Model, pairs: Array) -> tuple[Array, Array]:
    """For pairs (N, 2): the direction of the second camera in the first one's axes, and its distance."""
    cameras = {photo: model.camera(photo) for photo in model.poses}
    steps = np.reshape([cameras[i].rotation @ (cameras[j].centre - cameras[i].centre) for i, j in pairs], (-1, 3))
    lengths = np.linalg.norm(steps, axis=1)
    return steps / (lengths[:, None] + 1e-30), lengths
