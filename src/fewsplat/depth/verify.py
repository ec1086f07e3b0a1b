"""Checking each view's planes against the other views' photos and planes."""

from typing import Any

import cv2
import numpy as np

from fewsplat.depth.stereo.formulas import parallax, transfer
from fewsplat.depth.stereo.level import LINK_SIZE, MARGIN, Level
from fewsplat.depth.stereo.window import (
    WINDOW_FLOATS,
    landing,
    picture,
    round_trip,
    weigh_window,
    window_cost,
)
from fewsplat.depth.tune import T
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store, zeros
from fewsplat.kernels.threads import jobs, run


def verify(level: Level, view: int, links: Array, taps: Array, pixels_per_q: float) -> tuple[Array, Array]:
    """(H, W) bool: pixels that another view confirms; and their disparity"""
    camera = level.cameras[view]
    out = zeros((4, *level.colours.shape[1:]))
    run(
        _check,
        camera.height,
        level.colours,
        level.quads,
        level.planes,
        links,
        taps,
        view,
        camera.width,
        T.trip,
        T.vnoise,
        T.vfall,
        out,
    )
    votes, cost, disparity, variance = out
    matched = ((votes >= 1) & (cost < T.c1) | (votes >= 2) & (cost < T.c2)) & (variance > T.minvar)
    return _without_specks(level.planes[view], matched, pixels_per_q, votes), disparity


def _without_specks(planes: Array, matched: Array, pixels_per_q: float, votes: Array) -> Array:
    q, gu, gv = planes
    grid = np.zeros((2 * q.shape[0], 2 * q.shape[1]), np.uint8)
    grid[::2, ::2] = matched
    limit = T.join / pixels_per_q
    grid[::2, 1:-1:2] = matched[:, 1:] & matched[:, :-1] & (np.abs(np.diff(q, axis=1) - gu[:, 1:]) < limit)
    grid[1:-1:2, ::2] = matched[1:] & matched[:-1] & (np.abs(np.diff(q, axis=0) - gv[1:]) < limit)
    labels = cv2.connectedComponents(grid, connectivity=4)[1][::2, ::2]
    weight = np.bincount(labels.ravel(), np.where(votes >= 2, T.two, 1.0).ravel())
    return matched & (weight >= T.speck)[labels]


@kernel
def _check(
    queue: Array,
    colours: Array,
    quads: Array,
    planes: Array,
    links: Array,
    taps: Array,
    view: int,
    width: int,
    trip: float,
    noise: float,
    fall: float,
    out: Array,
) -> None:
    window: Any = stack(np.float32, WINDOW_FLOATS)
    stride, area = colours.shape[2], colours.shape[1] * colours.shape[2]
    own = pointer(planes, 3 * area * view)
    for row in jobs(queue):
        for column in range(0, width, LANES):
            at = (row + MARGIN) * stride + column + MARGIN
            u, v = floats(lane_index() + column), floats(row)
            q, gu, gv = load(own, at), load(own, at + area), load(own, at + 2 * area)
            grey = weigh_window(colours, quads, view * area + at, taps, fall, window)
            votes, least, disparity = floats(0), floats(2), floats(0)
            for index in range(len(links)):
                link = pointer(links, index * LINK_SIZE)
                x, y, ratio = transfer(link, u, v, q)
                offset, _, seen = landing(colours, link, x, y, ratio)
                theirs = gather(picture(planes, link), offset)
                cost = window_cost(quads, link, (x, y, ratio), gu, gv, taps, window, grey, noise)
                agrees = (
                    seen
                    & (q > 0)
                    & (theirs > 0)
                    & (round_trip(link, u, v, x, y, theirs) < trip)
                    & (cost < 0.7)
                )
                xq, yq = parallax(link, x, y, ratio)
                votes, least = votes + agrees, where(agrees, minimum(cost, least), least)
                disparity = maximum(agrees * (q * (xq * xq + yq * yq).sqrt()), disparity)
            store(out, at, votes)
            store(out, area + at, least)
            store(out, 2 * area + at, disparity)
            store(out, 3 * area + at, grey[1])
