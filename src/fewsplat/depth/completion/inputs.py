"""What the network is told about each cell."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from fewsplat.depth.completion.cells import Cells
from fewsplat.depth.completion.guided import Guided, log_depths


class Inputs(NamedTuple):
    """Maps as in `Cells` and `Guided`. In training they are tensors, with a batch axis before H."""

    features: Any  # (H, W, 32)
    start: Any  # (H, W) log depth without training
    measured: Any
    credible: Any
    q: Any
    colour: Any
    sampled_colour: Any
    colour_ridge: Any
    place: Any
    sampled_place: Any
    plane_ridge: Any
    spacing: Any
    contrast: Any
    steps: Any


def describe(cells: Cells, guided: Guided) -> Inputs:
    """Depths are given as differences from the start, so that one lesson serves every distance."""
    start, measured = guided.depth, cells.measured
    height, width = start.shape
    grey = cv2.cvtColor(cells.picture, cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    (a, b), (c, d) = grey.reshape(height, 2, width, 2).transpose(1, 3, 0, 2)
    unlike = np.sqrt(((cells.sampled_colour - cells.colour) ** 2).sum(0))
    doubt = measured - cells.credible
    photo = [cells.colour[0] - cells.colour[0].mean(), *cells.colour[1:], *squeezed(np, guided.contrast)]
    detail = [squeezed(np, a + b - c - d), squeezed(np, a - b + c - d)]
    shape = [*cells.place[:2], start, squeezed(np, 2 * (start - cv2.blur(start, (5, 5))))]
    trust = [2 * measured, 3 * doubt, np.full_like(start, min(20 * doubt.sum() / measured.sum(), 3))]
    sample = [3 * unlike, 2 * measured * squeezed(np, -np.log(cells.q) - start)]
    density = [np.log(guided.spacing) - 1, cells.distance / guided.spacing]
    has_prior = np.full_like(start, cells.has_prior)
    prior = [has_prior * squeezed(np, -np.log(cells.place[2] + 1) - start), has_prior]
    features = photo + detail + shape + trust + sample + density + prior
    for fit in guided.fits:
        features += summary(np, fit, start, guided.spacing)
    return Inputs(
        np.ascontiguousarray(np.stack(features).transpose(1, 2, 0)), start, measured, cells.credible, cells.q,
        cells.colour, cells.sampled_colour, guided.colour_ridge, cells.place, cells.sampled_place,
        guided.plane_ridge, guided.spacing, guided.contrast, guided.steps,
    )  # fmt: skip


def summary(xp: Any, fit: Any, start: Any, spacing: Any) -> list[Any]:
    """A fit's two depths, how badly it fits, and how many measurements it rests on."""
    fitted, mean = log_depths(xp, fit)
    misfit = 0.25 * xp.log(xp.clip(fit[2] * fit[1] * fit[1], 1e-5, 1e3)) + 1.5
    support = 0.5 * xp.log(fit[3] * spacing * spacing + 1e-4) + 0.7
    return [squeezed(xp, fitted - start), squeezed(xp, mean - start), misfit, support]


def squeezed(xp: Any, difference: Any) -> Any:
    """Keeps small differences visible, and large ones in bounds."""
    return difference / (0.06 + 0.4 * xp.abs(difference))
