"""Completion without training: local fits whose reach ends at the photo's edges.

It is also the first stage of the network, which gets the fits as its input.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fewsplat.depth.completion.cells import Cells
from fewsplat.depth.completion.regression import regress
from fewsplat.geometry.arrays import Array

FLOOR = 1e-10
"""The weight of the median depth in every cell: it keeps a fit defined where no measurement arrives."""
_LEAK = 0.0015  # of a link's conductance, what the strongest edge leaves
_PRIOR_EDGE = 30.0  # what a step of 1 in the prior's log depth costs a link
_TILT_RIDGE, _PRIOR_RIDGE, _COLOUR_RIDGE = 0.015, 1e-3, 0.025
_MIX, _MIX_WITH_PRIOR = (0.4, 0.3, 0.2, 0.1), (0.3, 0.7, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Guided:
    depth: Array  # (H, W) log depth
    fits: list[Array]  # each as `regress` returns it: planes within edges, planes regardless of colour, and colour
    spacing: Array  # (H, W) about half the cells between measurements
    contrast: Array  # (2, H, W) how much the photo changes along each link
    steps: Array  # (2, H, W) likewise for the prior
    plane_ridge: Array  # (3, H, W)
    colour_ridge: Array  # (3, H, W)


def guide(cells: Cells) -> Guided:
    spacing = cv2.GaussianBlur(cells.distance, (0, 0), 3) + 0.5
    contrast, steps = _change(cells.colour), _PRIOR_EDGE * _change(np.log(cells.place[2:] + 1))
    tilt = _TILT_RIDGE * (spacing * (2 / max(spacing.shape))) ** 2 + 1e-5
    plane_ridge = np.stack([tilt, tilt, _PRIOR_RIDGE * (cells.place[2] + 1) ** 2 + 1e-5])
    colour_ridge = np.full_like(plane_ridge, _COLOUR_RIDGE)
    planes = cells.sampled_place, cells.place, plane_ridge
    fits = [
        regress(cells.credible + FLOOR, cells.q, *guides, reach * spacing**2 * (np.exp(-barrier) + _LEAK), slope)
        for guides, reach, barrier, slope in (
            (planes, 1.0, 10 * contrast + steps, 1.0),
            (planes, 0.25, steps, 1.0),
            ((cells.sampled_colour, cells.colour, colour_ridge), 0.5, 4 * contrast, 0.0),
        )
    ]
    (bounded, mean), (blind, _), (tinted, _) = (log_depths(np, fit) for fit in fits)
    mix = _MIX_WITH_PRIOR if cells.has_prior else _MIX
    depth = mix[0] * bounded + mix[1] * blind + mix[2] * tinted + mix[3] * mean
    return Guided(depth, fits, spacing, contrast, steps, plane_ridge, colour_ridge)


def log_depths(xp: Any, fit: Any) -> tuple[Any, Any]:
    """A fit's depth, held near the mean as planes reach infinity, and that mean. `xp` is numpy or torch."""
    mean = xp.log(fit[1])
    return mean - xp.log(xp.clip(fit[0] * fit[1], 0.4, 4.0)), mean


def _change(planes: Array) -> Array:
    change = np.zeros((2, *planes.shape[1:]), np.float32)
    change[0, :, :-1], change[1, :-1] = ((np.diff(planes, axis=axis) ** 2).sum(0) for axis in (2, 1))
    return np.sqrt(change)
