"""The graph: one node a pixel, and the edges within and between views.

The views lie one below another in a single picture of `stride` columns, so that a node is one flat index
and its neighbours are at fixed offsets. Edges that would leave a view have weight 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fewsplat.depth.refine.nearest import COLOUR_SIGMA, FAINTEST, NEAREST, link_nearest
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import padded, zeros

SIDES = ((0, 1), (1, -1), (1, 0), (1, 1))
"""(down, right) to four of a pixel's eight neighbours. The other four edges belong to those neighbours."""
MARGIN = 2  # empty rows above and below, so that every neighbour can be read
_SPACE_SIGMA = 3.0  # pixels
_JUMP = 0.05  # no edge spans a larger relative step in depth


@dataclass(frozen=True, eq=False)
class Surface:
    """One view as the graph takes it, in a world whose median depth is 1."""

    camera: Camera
    colour: Array  # (H, W, 3) float32 in 0 to 1
    depth: Array  # (H, W) float32; 0 is no node
    normal: Array  # (H, W, 3) float32 unit, in world axes
    freedom: Array  # (H, W) float32: a factor on each point's step


class Graph(NamedTuple):
    """Planes are (channels, rows, stride)."""

    rays: Array  # 3 planes: unit pixel rays
    normals: Array  # 3 planes: as given
    radii: Array  # 1 plane: each given point's distance from its view's mean
    pace: Array  # 1 plane: the factor on a point's step; 0 where there is no node
    sides: Array  # 4 planes: weights of the edges to SIDES
    nearest: Array  # NEAREST int32 planes: mutual neighbours in other views
    closeness: Array  # NEAREST planes: their weights
    ends: Array  # (2, M) int32: from a matched pixel to its match, and to the pixels round that
    strengths: Array  # (M,) their weights
    views: Array  # (rows,) int32: the view that each row belongs to


def build(
    surfaces: Sequence[Surface], partners: Sequence[Sequence[int]], matches: Array
) -> tuple[Graph, Array, list[tuple[slice, slice]]]:
    """The graph, its 6 planes of points and normals, and where each view lies in a plane.

    `matches` is (M, 2, 3): view, row and column of both ends.
    """
    tops = np.cumsum([MARGIN, *(surface.camera.height for surface in surfaces)])
    # Odd numbers of cache lines keep rows and planes out of each other's cache sets.
    shape = int(tops[-1] + MARGIN) | 1, padded(max(s.camera.width for s in surfaces)) | LANES
    state, rays, colours, sides = (zeros((count, *shape)) for count in (6, 3, 3, len(SIDES)))
    radii, pace, depth = zeros((3, *shape))
    views, places = np.zeros(shape[0], np.int32), []
    for view, surface in enumerate(surfaces):
        camera, known = surface.camera, surface.depth > 0
        rows, columns = place = np.s_[tops[view] : tops[view + 1], : camera.width]
        places.append(place)
        along = pixel_rays(camera)
        points = along * surface.depth + camera.centre.astype(np.float32)[:, None, None]
        middle = (points * known).sum(axis=(1, 2), keepdims=True) / max(int(known.sum()), 1)
        state[:3, rows, columns], state[3:, rows, columns] = points, np.moveaxis(surface.normal, -1, 0)
        rays[:, rows, columns] = along / np.linalg.norm(along, axis=0)
        colours[:, rows, columns] = np.moveaxis(surface.colour, -1, 0)
        radii[place] = np.linalg.norm(points - middle, axis=0)
        pace[place], depth[place], views[rows] = surface.freedom * surface.depth, surface.depth, view
        sides[:, rows, columns] = [_side_weights(surface, *side) for side in SIDES]
    nearest, closeness = zeros((NEAREST, *shape), np.int32), zeros((NEAREST, *shape))
    link_nearest([s.camera for s in surfaces], partners, tops, state, colours, depth, nearest, closeness)
    nodes = (tops[matches[..., 0]] + matches[..., 1]) * shape[1] + matches[..., 2]
    ends, strengths = _match_edges(nodes[(depth.ravel()[nodes] > 0).all(axis=1)], sides)
    return (
        Graph(rays, state[3:].copy(), radii, pace, sides, nearest, closeness, ends, strengths, views),
        state,
        places,
    )


def pixel_rays(camera: Camera) -> Array:
    """(3, H, W) in world axes, each one unit of depth long."""
    right, down, forward = camera.rotation.astype(np.float32)[..., None, None]
    x = (np.arange(camera.width, dtype=np.float32) + np.float32(0.5 - camera.cx)) / np.float32(camera.fx)
    y = (np.arange(camera.height, dtype=np.float32) + np.float32(0.5 - camera.cy)) / np.float32(camera.fy)
    return right * x + (down * y[:, None] + forward)


def _side_weights(surface: Surface, down: int, right: int) -> Array:
    """How alike the 3x3 patches of each pixel and its neighbour are."""
    height, width = surface.depth.shape
    here = np.s_[: height - down, max(-right, 0) : width - max(right, 0)]
    there = np.s_[down:, max(right, 0) : width - max(-right, 0)]
    change = cv2.blur(np.square(surface.colour[here] - surface.colour[there]) @ np.full(3, 1 / 3, "f4"), (3, 3))
    a, b = surface.depth[here], surface.depth[there]
    exponent = change / (2 * COLOUR_SIGMA**2) + (down**2 + right**2) / (2 * _SPACE_SIGMA**2)
    weights = np.zeros_like(surface.depth)
    weights[here] = np.exp(-exponent) * ((np.abs(a - b) < _JUMP * np.minimum(a, b)) & (exponent < FAINTEST))
    return weights


def _match_edges(nodes: Array, sides: Array) -> tuple[Array, Array]:
    """Each match in both directions, with the far end's eight neighbours at the weights of their edges."""
    nodes = np.concatenate([nodes, nodes[:, ::-1]])
    i, j = nodes[np.argsort(nodes[:, 0], kind="stable")].T
    others, weights = [j], [np.ones(len(j))]
    for plane, (down, right) in zip(sides, SIDES, strict=True):
        offset = down * sides.shape[2] + right
        others += [j + offset, j - offset]
        weights += [plane.ravel()[j], plane.ravel()[j - offset]]
    count = len(i) * len(others)
    ends, strengths = zeros((2, padded(count)), np.int32), zeros(padded(count))
    ends[:, :count] = np.repeat(i, len(others)), np.column_stack(others).ravel()
    strengths[:count] = np.column_stack(weights).ravel()
    return ends, strengths
