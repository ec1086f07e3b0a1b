"""Cameras for photos that came without."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Distortion, Photo
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.geometry.arrays import Array
from fewsplat.poses.fit import Fit, unadjusted
from fewsplat.poses.grow import finished
from fewsplat.poses.model import RADIAL
from fewsplat.poses.resect import LEAST_POINTS
from fewsplat.poses.rounds import Rounds
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.upright import upright
from fewsplat.poses.verdict import unknown, unsteady, unsure
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.kept import once

log = logging.getLogger(__name__)

_DEFAULTS = PoseSettings()
_REMEDY = "take overlapping photos of one textured scene, a step or two apart"


def solve_cameras(
    capture: Capture,
    settings: PoseSettings = _DEFAULTS,
    mono: MonoSource | None = None,
    readings: Mapping[str, Array] | None = None,
) -> Capture:
    """The photos that can be placed, posed and undistorted, with sparse points.

    The others are named in a warning. `mono` is called only for photos that matches alone leave in doubt.
    `readings` are `read_sensor`'s maps by photo name. They shape the result, but do not set its scale.
    """
    photos = _distinct(capture.photos)
    rounds, everyone = Rounds(photos, settings, mono, readings or {}), range(len(photos))

    def names(indices: Iterable[int]) -> str:
        return listed(photos[i].name for i in indices)

    if not rounds.fits and not rounds.turned:
        raise InputError(f"{names(everyone)} cannot be joined: they show too little in common; {_REMEDY}")
    if rounds.turned or len(rounds.fits[0].points) < LEAST_POINTS:
        raise InputError(
            f"{names(rounds.turned or rounds.fits[0].model.poses)} have no parallax: the camera did not move "
            "between them, so depth cannot be measured; take a step sideways between photos"
        )
    best, sure = rounds.fits[0], ~unknown(rounds.fits)
    if len(held := best.largest_group(sure)) < 2:
        raise InputError(f"{names(everyone)} cannot be joined: very different cameras fit them; {_REMEDY}")
    if rounds.misread:
        log.warning(
            "The sensor's depth for %s contradicts the photos, and did not help to place them; "
            "check that each depth file is registered to its photo",
            names(sorted(rounds.misread)),
        )
    if lost := sorted(set(everyone) - set(held)):
        log.warning("Left out %s: too little in common with the other photos to find a camera", names(lost))
    final = finished(unadjusted(best.model.only(held), best.tracks))
    doubtful = unsure(rounds.fits, rounds.graph.pairs) | once(lambda: unsteady(final))
    if shaky := [i for i in held if doubtful[i]]:
        log.warning(
            "The camera of %s is uncertain, by several degrees or more; add a photo from higher or lower", names(shaky)
        )
    return _posed(photos, final)


def _distinct(photos: Sequence[Photo]) -> list[Photo]:
    firsts: dict[object, Photo] = {}
    copies = [p.name for p in photos if firsts.setdefault((p.pixels.shape, p.pixels.tobytes()), p) is not p]
    if len(firsts) < 2:
        raise InputError(f"{listed(p.name for p in photos)}: only one distinct view, and cameras need two; {_REMEDY}")
    if copies:
        log.warning("Left out %s: the same picture as another photo", listed(copies))
    return list(firsts.values())


def _posed(photos: Sequence[Photo], fit: Fit) -> Capture:
    model = fit.model
    poses, points = upright(list(model.poses.values()), fit.points)
    placed = [
        with_camera(
            photos[i], model.camera(i).posed(pose), Distortion("SIMPLE_RADIAL", (float(model.lenses[i, RADIAL]),))
        )
        for i, pose in zip(model.poses, poses, strict=True)
    ]
    return Capture(tuple(placed), posed=True, points=points)
