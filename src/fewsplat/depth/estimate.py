"""Depth, trust and normals for every photo of a posed capture."""

from dataclasses import replace

import numpy as np

from fewsplat.capture.photo import Capture
from fewsplat.depth.fill import fill
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.settings import DepthSettings
from fewsplat.depth.stereo import sources as S
from fewsplat.depth.stereo.level import Level
from fewsplat.depth.stereo.patchmatch import DRAW, NEIGHBOUR, NUDGE, Energy, Search, sweep
from fewsplat.depth.tune import T
from fewsplat.depth.verify import verify
from fewsplat.geometry.arrays import Array


def _taps(*steps: int) -> Array:
    return np.array([(x, y) for y in steps for x in steps], np.float32)


def _trials(turn: int, draws: int, fine: bool) -> Array:
    near = (
        [(0, 0), (0, -1), (-1, 0), (3, 0), (-5, -2), (2, 4)]
        if turn & 2 == 0
        else [(0, 0), (0, -1), (1, 0), (-3, 0), (7, -2), (-2, 8)]
    )
    rows = [(NEIGHBOUR, *o) for o in near] + [(DRAW, 0, 1.5)] * draws + [(NUDGE, 0.5, 0.1), (NUDGE, 0.1, 0.5)]
    return np.array(rows if fine else rows + [(NUDGE, 2, 1)], np.float32)


def estimate_priors(capture: Capture, settings: DepthSettings = DepthSettings()) -> list[DepthPrior]:
    centres = np.array([photo.camera.centre for photo in capture.photos])
    unit = float(np.linalg.norm(centres - centres.mean(0), axis=1).mean())
    photos = [replace(photo, camera=photo.camera.rebased(centres[0], unit)) for photo in capture.photos]
    views = range(len(photos))
    side = max(max(photo.pixels.shape[:2]) for photo in photos)
    count = max(0, round(np.log2(side / T.coarsest)))
    cameras = [photo.camera for photo in photos]
    sources = [S.candidates(cameras, view) for view in views]
    near = [S.nearest_shared(cameras[view], [cameras[i] for i in sources[view]]) for view in views]
    far = [q / 1000 for q in near]
    points = [np.column_stack([S.grid(cameras[v]), np.full(81, near[v] / 3)]) for v in views]
    taps = _taps(-4, -2, 0, 2, 4)
    coarse = None
    key = settings.seed * 7919
    for index in range(count + 1):
        level = Level.of(photos, side / 2 ** (count - index))
        links = [level.links(view, sources[view]) for view in views]
        searches = []
        for view in views:
            rates = [
                np.median(S.sightings(cameras[view], cameras[i], points[view])[1])
                * level.cameras[i].width
                / cameras[i].width
                for i in sources[view]
            ]
            searches.append(
                Search(
                    float(far[view]),
                    float(near[view]),
                    float(np.median(rates)),
                    float(level.cameras[view].fx),
                )
            )
            if coarse is not None:
                _enlarge(coarse, level, view)
        turns = 8 if index == 0 else 2 if index == count else 4
        for turn in range(turns):
            energy = Energy(**T.energy, disagreement=T.geo if turn >= turns // 2 else 0.0)
            trials = _trials(turn, 8 if index == 0 else 0 if index == count else 2, index == count)
            for view in views:
                key = (key + 1009) % 2**31
                sweep(level, view, links[view], searches[view], energy, taps, trials, turn, key)
        checks = [verify(level, view, links[view], taps, searches[view].parallax) for view in views]
        for view, (matched, _) in enumerate(checks):
            if matched.any():
                v, u = np.nonzero(level.crop(matched, view))
                q = level.crop(level.planes[view, 0], view)[v, u]
                scale = cameras[view].width / level.cameras[view].width
                points[view] = np.column_stack([u * scale, v * scale, q])[:: len(q) // 200 + 1]
                near[view], far[view] = 1.3 * np.quantile(q, 0.99), np.median(q) / 50
                level.planes[view] = fill(level, view, matched, float(far[view]))
            if index == 0:
                sources[view] = S.ranked(cameras, view, points[view], settings.sources)
        coarse = level
    priors = []
    for view, (matched, disparity) in enumerate(checks):
        camera = level.cameras[view]
        q, gu, gv = level.crop(level.planes[view], view)
        known = q > 0
        u, v = (
            np.arange(camera.width, dtype=np.float32) + 0.5 - camera.cx,
            np.arange(camera.height, dtype=np.float32)[:, None] + 0.5 - camera.cy,
        )
        normal = -np.stack(
            [gu * camera.fx, gv * camera.fy, np.where(known, q - gu * u - gv * v, 1)], axis=-1
        ).astype(np.float32)
        normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
        trust = known * np.where(level.crop(matched & (disparity > 4), view), VERIFIED, PROPOSED)
        priors.append(
            DepthPrior(
                (known * unit / np.where(known, q, 1)).astype(np.float32), trust.astype(np.uint8), normal
            )
        )
    return priors


def _enlarge(coarse: Level, fine: Level, view: int) -> None:
    small, large = coarse.cameras[view], fine.cameras[view]
    sx, sy = small.width / large.width, small.height / large.height
    x, y = (np.arange(large.width) + 0.5) * sx, (np.arange(large.height) + 0.5) * sy
    q, gu, gv = coarse.crop(coarse.planes[view], view)[:, y.astype(int)][:, :, x.astype(int)]
    q = q + gu * (x % 1 - 0.5).astype(np.float32) + gv * (y % 1 - 0.5).astype(np.float32)[:, None]
    fine.crop(fine.planes[view], view)[:] = np.stack([np.maximum(q, 0), gu * sx, gv * sy]) * fine.crop(
        fine.usable(view), view
    )
