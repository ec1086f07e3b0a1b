"""Checking a view's planes against the other views' photos and planes."""

from typing import NamedTuple

import cv2
import numpy as np

from fewsplat.depth.stereo.formulas import parallax, transfer
from fewsplat.depth.stereo.level import MARGIN, Level
from fewsplat.depth.stereo.plan import LINK_SIZE, SOURCE, Search
from fewsplat.depth.stereo.window import WINDOW_FLOATS, landing, picture, round_trip, weigh_window, window_cost
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, bits, floats, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store, zeros
from fewsplat.kernels.threads import jobs, run


class Limits(NamedTuple):
    trip: float = 1.5  # pixels by which a point may miss on its way back through the source's depth
    cost: float = 0.55  # 1 - NCC in a source that agrees
    lone_cost: float = 0.45  # the same, where no second source agrees
    slide: float = 2.0  # pixels along the epipolar line at which the cost must have risen
    rise: float = 0.4  # the rise that gives full support
    speck: float = 25.0  # the support that a connected surface must add up to
    lone: float = 0.04  # what a pixel counts towards that unless two sources agree, or one does broadly
    disparity: float = 3.0  # pixels of parallax from which depth is measured, and not merely far


def verify(level: Level, search: Search) -> tuple[Array, Array]:
    """Each pixel's support, from 0 to 1, and whether it has parallax enough to measure depth; both (H, W).

    Flat or evenly shaded pixels, and edges along the epipolar line, match at any depth. So support is
    how much worse the match is a little nearer and a little farther.
    """
    limits, findings = Limits(), zeros((4, *level.colours.shape[1:]))
    run(_check, search.height, level.colours, level.quads, level.planes, search, limits, findings)
    votes, cost, rise, disparity = findings
    matched = ((votes > 1) | (cost < limits.lone_cost)) & (rise > 0.03)
    support = matched * np.minimum(rise / limits.rise, 1)
    surfaces = _surfaces(level.planes[search.photo], matched, 1 / search.parallax)
    sure, q = votes > 1, level.crop(level.planes[search.photo, 0], search.photo)
    level.crop(sure, search.photo)[:] |= broadly_matched(level, search, q, window=13)
    weight = np.bincount(surfaces.ravel(), np.where(sure, support, limits.lone * support).ravel())
    return support * (weight >= limits.speck)[surfaces], disparity > limits.disparity


def broadly_matched(level: Level, search: Search, q: Array, window: int) -> Array:
    """(h, w) bool: where a source, warped by the inverse depths `q` (h, w), shows the same fine detail.

    Stereo can fit its own small windows by chance, but hardly one of `window` pixels across.
    """

    def grey(view: int) -> Array:
        return (level.crop(level.quads[view], view) & 255).astype(np.float32)

    def detail(image: Array) -> Array:
        fine = image - cv2.GaussianBlur(image, (0, 0), 1)
        return fine / np.sqrt(cv2.blur(fine * fine, (5, 5)) + 0.5)  # one strong edge must not decide

    def mean(image: Array) -> Array:
        return cv2.blur(image, (window, window))

    own, matched = detail(grey(search.photo)), np.zeros(q.shape, bool)
    v, u = np.indices(q.shape, np.float32)
    for link in search.links:
        with np.errstate(divide="ignore", invalid="ignore"):
            x, y, _ = transfer(link, u, v, q)
        other = detail(cv2.remap(grey(int(link[SOURCE])), x, y, cv2.INTER_LINEAR)) * (q > 0)
        matched |= mean(own * other) > 0.55 * np.sqrt((mean(own * own) + 0.05) * (mean(other * other) + 0.05))
    return matched & (q > 0)


def _surfaces(planes: Array, matched: Array, step: float) -> Array:
    """Labels of the connected regions of `matched` within which inverse depth never jumps by `step`."""
    q, gu, gv = planes[:3]
    grid = np.zeros((2 * q.shape[0], 2 * q.shape[1]), np.uint8)  # pixels, with the joints between them
    grid[::2, ::2] = matched
    grid[::2, 1:-1:2] = matched[:, 1:] & (np.abs(np.diff(q, axis=1) - gu[:, 1:]) < step)
    grid[1:-1:2, ::2] = matched[1:] & (np.abs(np.diff(q, axis=0) - gv[1:]) < step)
    return cv2.connectedComponents(grid, connectivity=4)[1][::2, ::2]


@kernel
def _check(
    queue: Array, colours: Array, quads: Array, planes: Array, search: Search, limits: Limits, findings: Array
) -> None:
    window = stack(np.float32, WINDOW_FLOATS)
    stride, area = colours.shape[2], colours.shape[1] * colours.shape[2]
    own = pointer(planes, 4 * area * search.photo)
    for row in jobs(queue):
        for column in range(0, search.width, LANES):
            at = (row + MARGIN) * stride + column + MARGIN
            u, v = floats(lane_index() + column), floats(row)
            q, gu, gv = load(own, at), load(own, at + area), load(own, at + 2 * area)
            grey = weigh_window(colours, quads, area * search.photo + at, window)
            votes, least, rise, disparity = floats(0), floats(2), floats(0), floats(0)
            for index in range(len(search.links)):
                link = pointer(search.links, index * LINK_SIZE)
                x, y, ratio = transfer(link, u, v, q)
                offset, _, seen = landing(colours, link, x, y, ratio)
                theirs = gather(picture(planes, link), offset)
                agrees = seen & (q > 0) & (theirs > 0) & (round_trip(link, u, v, x, y, theirs) < limits.trip)
                if not bits(agrees):
                    continue
                xq, yq = parallax(link, x, y, ratio)
                rate = (xq * xq + yq * yq).sqrt()
                cost, beside = floats(0), floats(0)
                for side in range(-1, 2):
                    slide = side * limits.slide / rate
                    price = window_cost(quads, link, (x + xq * slide, y + yq * slide, ratio), gu, gv, window, grey)
                    if side == 0:
                        cost = price
                    else:
                        beside += minimum(price, 1.0) * 0.5
                agrees &= cost < limits.cost
                votes, least = votes + agrees, where(agrees, minimum(cost, least), least)
                rise, disparity = rise + agrees * (beside - cost), maximum(agrees * (q * rate), disparity)
            for channel, finding in enumerate((votes, least, rise, disparity)):
                store(findings, channel * area + at, finding)
