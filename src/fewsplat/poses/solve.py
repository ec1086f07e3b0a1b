"""Cameras for photos that came without."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Distortion, Photo
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.matching.graph import Graph, Key, groups
from fewsplat.matching.network import load_matcher
from fewsplat.matching.sift import FULL, SLANTED, Sift
from fewsplat.poses.fit import Fit, unadjusted
from fewsplat.poses.grow import LEAST_SUPPORT, finished
from fewsplat.poses.model import RADIAL, Model, unplaced
from fewsplat.poses.relative import only_turned
from fewsplat.poses.search import search
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.upright import upright
from fewsplat.poses.verdict import AMPLE, unknown, unsure
from fewsplat.poses.with_depth import start_with_depth, with_monocular_focals
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

_DEFAULTS = PoseSettings()
_REMEDY = "take overlapping photos of one textured scene, a step or two apart"


def solve_cameras(
    capture: Capture, settings: PoseSettings = _DEFAULTS, mono: MonoSource | None = None
) -> Capture:
    """The photos that can be placed, posed and undistorted, with sparse points.

    The others are named in a warning. `mono` is called only for photos that matches alone leave in doubt.
    """
    photos = _distinct(capture.photos)
    networks = [] if settings.matcher.lower() == "sift" else [load_matcher(settings.matcher)]
    graph, seed = Graph(photos, settings.seed), settings.seed
    blank = unplaced(
        [p.camera for p in graph.pictures], [p.focal_from_exif for p in photos], [p.device for p in photos]
    )
    anchors = [picture.anchors for picture in graph.pictures]

    def names(indices: Iterable[int]) -> str:
        return listed(photos[i].name for i in indices)

    def searched(first: Iterable[Model]) -> list[Fit]:
        return [] if _without_parallax(blank, graph) else search(blank, graph.pairs, anchors, seed, first)

    graph.match(graph.likely(), graph.quick)
    for network in networks:
        graph.match(graph.likely(), network)
    graph.match(_bridges(graph), graph.quick)
    fits = searched([])
    for matcher in Sift(FULL), Sift(SLANTED):
        if graph.match(_worth_a_look(graph, fits), matcher):
            fits = searched([fit.model for fit in fits[:1]])
    if mono and fits:
        doubtful = unsure(fits, graph.pairs)
        asked = {
            i: mono(photos[i])
            for i in sorted({i for key in graph.pairs if doubtful[list(key)].any() for i in key})
        }
        if monos := {
            i: found for i, found in asked.items() if found and np.isfinite(found.values[::4, ::4]).any()
        }:
            start = start_with_depth(
                with_monocular_focals(fits[0].model, monos), graph.pairs, anchors, monos, seed
            )
            fits = searched([fits[0].model, start])

    if not fits and (turned := _without_parallax(blank, graph)):
        raise InputError(
            f"{names(turned)} have no parallax: the camera did not move between them, so depth cannot be "
            "measured; take a step sideways between photos"
        )
    if not fits:
        raise InputError(
            f"{names(range(len(photos)))} cannot be joined: they show too little in common; {_REMEDY}"
        )
    sure = ~unknown(fits)
    held = groups(
        len(photos), map(tuple, np.argwhere((fits[0].support >= LEAST_SUPPORT) & sure & sure[:, None]))
    )[0]
    if len(held) < 2:
        raise InputError(
            f"{names(range(len(photos)))} cannot be joined: their matches fit very different cameras "
            f"equally well; {_REMEDY}"
        )
    if lost := sorted(set(range(len(photos))) - set(held)):
        log.warning("Left out %s: too little in common with the other photos to find a camera", names(lost))
    if shaky := [i for i in held if unsure(fits, graph.pairs)[i]]:
        log.warning(
            "The photos leave the camera of %s uncertain by several degrees; add one from higher or lower",
            names(shaky),
        )
    return _posed(photos, finished(unadjusted(fits[0].model.only(held), fits[0].tracks)))


def _distinct(photos: Sequence[Photo]) -> list[Photo]:
    firsts: dict[object, Photo] = {}
    copies = [p.name for p in photos if firsts.setdefault((p.pixels.shape, p.pixels.tobytes()), p) is not p]
    if len(firsts) < 2:
        raise InputError(
            f"{listed(p.name for p in photos)}: only one distinct view, and cameras need two; {_REMEDY}"
        )
    if copies:
        log.warning("Left out %s: the same picture as another photo", listed(copies))
    return list(firsts.values())


def _without_parallax(blank: Model, graph: Graph) -> list[int]:
    """The largest group of matched photos, if all of it was taken from one spot."""
    joined = groups(len(graph.pictures), graph.pairs)[0]
    pairs = [(key, pair) for key, pair in graph.pairs.items() if key[0] in joined]
    turned = (
        pairs and all(pair.flat for _, pair in pairs) and all(only_turned(blank, *each) for each in pairs)
    )
    return joined if turned else []


def _bridges(graph: Graph) -> Iterator[Key]:
    """The likeliest pairs between each group of matched photos and the rest."""
    everyone = range(len(graph.pictures))
    for group in groups(
        len(everyone), (key for key, pair in graph.pairs.items() if pair.strength > AMPLE / 3)
    )[1:]:
        yield from graph.partners(group, set(everyone) - set(group), 8)


def _worth_a_look(graph: Graph, fits: Sequence[Fit]) -> set[Key]:
    """The likeliest pairs that would tie each doubtful photo, or each group left out, to the rest."""
    everyone = set(range(len(graph.pictures)))
    placed = set(fits[0].model.poses) if fits else set()
    weak = (
        (fits[0].support.sum(axis=1) < AMPLE) | (fits[0].doubt > 1) | unsure(fits, graph.pairs)
        if fits
        else []
    )
    keys = {key for i in placed if weak[i] for key in graph.partners([i], everyone, 3)}
    for group in groups(len(everyone), (key for key in graph.pairs if fits and not placed & set(key))):
        if not placed & set(group):
            keys |= graph.partners(group, placed or everyone, 3)
    return {key for key in keys if key not in graph.pairs or graph.pairs[key].strength < 2 * AMPLE}


def _posed(photos: Sequence[Photo], fit: Fit) -> Capture:
    model = fit.model
    poses, points = upright(list(model.poses.values()), fit.points)
    placed = [
        with_camera(
            photos[i],
            model.camera(i).posed(pose),
            Distortion("SIMPLE_RADIAL", (float(model.lenses[i, RADIAL]),)),
        )
        for i, pose in zip(model.poses, poses, strict=True)
    ]
    return Capture(tuple(placed), posed=True, points=points)
