"""Whether given cameras agree with their photos."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.matching.epipolar import fundamental_between, homogeneous, sampson
from fewsplat.matching.graph import Key, in_parallel
from fewsplat.matching.pair import match_pair, thinned
from fewsplat.matching.picture import picture
from fewsplat.matching.sift import Look, Sift
from fewsplat.runtime.errors import InputError

_SIZE = 512
_LOOK = Look(320, 700)
_MOST_PHOTOS = 6
_LEAST_MATCHES = 120
"""Repeated patterns give false pairs, but small ones."""
_CLOSE, _ROUGH = 0.008, 0.05
"""Errors in radians. Rough cameras, such as a phone's tracking gives, are the fit's to refine."""
_AGREES = 0.15
"""A pair disagrees if a smaller share of its matches fits the cameras."""
_GAIN = 0.5
"""How far undoing a mistake must raise the worst pair's share, to be believed."""

_NEGATE = np.diag([1.0, -1, -1, 1])
_MISTAKES = {
    "they are camera-to-world where world-to-camera is expected, or the reverse; invert them": np.linalg.inv,
    "their y and z axes are negated, as between OpenGL and OpenCV; negate those axes": lambda pose: _NEGATE @ pose,
    "they are inverted, and their y and z axes negated; undo both": lambda pose: _NEGATE @ np.linalg.inv(pose),
    "their y and z axes are negated, and they are inverted; undo both": lambda pose: np.linalg.inv(_NEGATE @ pose),
    "they hold the camera's position where the translation belongs; use t = -R c": lambda pose: rigid(
        pose[:3, :3], -pose[:3, :3] @ pose[:3, 3]
    ),
}

Matches = dict[Key, tuple[Array, Array]]


def check_cameras(capture: Capture) -> None:
    """Raise InputError if well-matched photos contradict their cameras. Unmatched photos prove nothing."""
    count = len(capture.photos)
    # Neighbours by name overlap most, and two runs of them reach both ends of a long list.
    chosen = sorted({*range(min(count, _MOST_PHOTOS // 2)), *range(max(0, count - _MOST_PHOTOS // 2), count)})
    photos, sift = [capture.photos[i] for i in chosen], Sift((_LOOK,))
    pictures = [picture(replace(photo, source=None), _SIZE) for photo in photos]
    in_parallel(sift.features, pictures, "Checking cameras")
    matches: Matches = {}
    for i, j in combinations(range(len(photos)), 2):
        pair = match_pair(pictures[i], pictures[j], sift(pictures[i], pictures[j]))
        if pair and pair.strength >= _LEAST_MATCHES:
            some = np.flatnonzero(pair.inliers)[thinned(pair.strength, 200)]
            matches[i, j] = pair.positions[0][some], pair.positions[1][some]
    cameras = [each.camera for each in pictures]
    if (worst := min(_shares(cameras, matches, _CLOSE).values(), default=1)) > 1 - _GAIN:
        return
    cause = _cause(cameras, matches, [photo.name for photo in photos], worst + _GAIN)
    # Symmetry can fake a pair or two. Without a known mistake that mends every pair, a photo is blamed
    # only if two others contradict it and none vouches for it.
    shares = _shares(cameras, matches, _ROUGH)
    own = {i: [share for key, share in shares.items() if i in key] for i in range(len(photos))}
    if blamed := [i for i, each in own.items() if (each if cause else len(each) > 1 and max(each) < _AGREES)]:
        names = listed(photos[i].name for i in blamed)
        cause = cause or "they may belong to other photos; correct them"
        raise InputError(f"The cameras of {names} disagree with the photos: {cause}, or pass --unposed")


def _cause(cameras: Sequence[Camera], matches: Matches, names: Sequence[str], least: float) -> str | None:
    """The known mistake whose undoing makes every pair agree."""
    trials = [(text, [undo(camera.cam_from_world) for camera in cameras]) for text, undo in _MISTAKES.items()]
    # With two photos, a swap would as readily explain a scene that looks alike from both sides.
    for order in permutations(range(len(cameras))) if 3 <= len(cameras) <= 4 else ():
        moved = listed(name for i, name in enumerate(names) if order[i] != i)
        trials.append(
            (
                f"those of {moved} are exchanged; match each to its photo's name",
                [cameras[i].cam_from_world for i in order],
            )
        )
    fits = [min(_shares(list(map(Camera.posed, cameras, poses)), matches, _CLOSE).values()) for _, poses in trials]
    return trials[np.argmax(fits)][0] if max(fits) > least else None


def _shares(cameras: Sequence[Camera], matches: Matches, radians: float) -> dict[Key, float]:
    return {(i, j): float(_fitting(cameras[i], cameras[j], *each, radians).mean()) for (i, j), each in matches.items()}


def _fitting(first: Camera, second: Camera, here: Array, there: Array, radians: float) -> Array:
    """Whether each match is near its epipolar line, and not behind the cameras."""
    ours, theirs = (
        homogeneous(xy) @ np.linalg.inv(c.intrinsics).T @ c.rotation for c, xy in ((first, here), (second, there))
    )
    normal = np.cross(ours, theirs)
    far = np.linalg.norm(normal, axis=1) < 2 * radians
    ahead = (np.cross(second.centre - first.centre, theirs) * normal).sum(axis=1) > 0
    return far | ahead & (sampson(fundamental_between(first, second), here, there) < radians * first.fx)
