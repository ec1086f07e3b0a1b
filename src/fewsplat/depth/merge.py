"""Merging monocular priors with stereo: align, verify, correct, refine."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Photo
from fewsplat.depth.mono.aligned import CONTRADICTS, aligned_depths, objection
from fewsplat.depth.mono.combine import combine
from fewsplat.depth.mono.evidence import View
from fewsplat.depth.mono.maps import MonoMap, MonoSource
from fewsplat.depth.mono.normals import normals_of
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import Network
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.refine.levels import refine
from fewsplat.depth.refine.matches import choose_partners, stereo_matches
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.kept import kept, once
from fewsplat.runtime.progress import track
from fewsplat.runtime.workers import spread

log = logging.getLogger(__name__)

_WILD = "the photos contradict it away from the verified pixels"
_GRAPH_VIEWS = 3, 12  # the fewest and the most that a full graph holds
_GRAPH_PIXELS = 12 * 1024**2  # it takes about 250 bytes each, and is one job


def merge_priors(
    capture: Capture, stereo: list[DepthPrior], source: MonoSource | None, settings: MergeSettings
) -> list[DepthPrior]:
    """Each photo's depth, from its `stereo` and, as far as that bears it out, from `source`."""
    photos, merged = capture.photos, list(stereo)
    if source is not None:
        merged = _with_priors(photos, stereo, source, settings)
    has_prior = any(after is not before for after, before in zip(merged, stereo, strict=True))
    if settings.graph and (has_prior or settings.stereo_graph):
        size = np.clip(_GRAPH_PIXELS // max(prior.depth.size for prior in stereo), *_GRAPH_VIEWS)
        groups = np.array_split(np.arange(len(photos)), -(-len(photos) // size))
        jobs = [[[each[i] for i in group] for each in (photos, merged, stereo)] for group in groups]
        refined = track(kept(partial(spread, _refined), jobs, DepthPrior), "Refining depth", len(jobs))
        merged = [prior for priors in refined for prior in priors]
    return merged


def _refined(job: Sequence[Any]) -> list[DepthPrior]:
    photos, merged, stereo = job
    cameras = [photo.camera for photo in photos]
    partners = choose_partners(cameras, merged)
    return refine(photos, merged, partners, stereo_matches(cameras, stereo, partners))


def _with_priors(
    photos: Sequence[Photo], stereo: list[DepthPrior], source: MonoSource, settings: MergeSettings
) -> list[DepthPrior]:
    """A photo whose prior is not used keeps the very object that stereo gave."""
    over: Any = spread if isinstance(source, Network) else map  # a folder of maps is only on this machine
    maps: list[MonoMap | None] = list(
        track(kept(partial(over, source), photos, MonoMap), "Monocular depth", len(photos))
    )
    views, dropped = [], defaultdict[str, list[str]](list)
    for photo, mono, own, depth in zip(
        photos, maps, stereo, aligned_depths(photos, maps, stereo, settings.align), strict=True
    ):
        if mono is not None and (depth is None or settings.verify) and (why := objection(depth, own)):
            dropped[why].append(photo.name)
            depth = None
        views.append(View(photo, own, depth))
    partners = choose_partners([photo.camera for photo in photos], stereo)
    merged = list(stereo)
    for i, (view, mono) in enumerate(zip(views, maps, strict=True)):
        if mono is None or view.prior is None:
            continue
        if not (settings.stereo and settings.verify):
            merged[i] = _unchecked(view, view.prior, mono.normals, settings)
        elif both := once(partial(combine, view, mono.normals, [views[j] for j in partners[i]]), DepthPrior):
            merged[i] = both
        else:
            dropped[_WILD].append(view.photo.name)
    # One model made all the maps. If most are wrong, the rest have more likely slipped through than not.
    used = [photo.name for photo, a, b in zip(photos, merged, stereo, strict=True) if a is not b]
    if 0 < len(used) < len(dropped.get(CONTRADICTS, []) + dropped.get(_WILD, [])):
        dropped["that of most other photos is wrong"], merged = used, list(stereo)
    for why, names in dropped.items():
        log.warning("Left out the monocular depth of %s: %s", listed(names), why)
    return merged


def _unchecked(view: View, prior: Array, normals: Array | None, settings: MergeSettings) -> DepthPrior:
    """The ablations: the prior alone, or wherever stereo is not verified."""
    stereo, known = view.stereo, np.isfinite(prior)
    taken = known & ~(settings.stereo & (stereo.trust == VERIFIED))
    normals = normals_of(prior, view.photo.camera) if normals is None else normals
    return DepthPrior(
        np.where(taken, prior, stereo.depth * settings.stereo),
        np.where(taken, np.uint8(PROPOSED if settings.verify else VERIFIED), stereo.trust * settings.stereo),
        np.where(taken[..., None], normals, stereo.normal),
    )
