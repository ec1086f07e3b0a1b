"""Changing which Gaussians there are: splitting where detail is lacking, and pruning what depth contradicts."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import zeros
from fewsplat.raster.projection import rotation
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

FULL_ERROR = 0.2  # the relative depth error that scores 1
DEPTH_SHARE = 0.7  # of the score; the rest is transparency
STRIKES = 2
SHOWN = 0.2  # the weight, summed over pixels, from which a Gaussian is judged
FAINT = 0.03
SMALLEST = 0.7  # pixels; a Gaussian no longer than this is not split


def _opacity(table: Table) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * table.rows("opacities")[:, 0])


def judge(trainer: Trainer, view: View) -> None:
    """Give a strike to each Gaussian that shows on this view's verified pixels, well in front of them.

    One that shows there at the right depth loses its strikes, and one that does not show keeps them.
    """
    table, (splats, image) = trainer.table, trainer.draw(view)
    # A feature's gradient is the sum over pixels of the Gaussian's weight times the plane's gradient, so
    # planes of 1, 1/D and 1/D^2 give the weighted mean of (z/D - 1)^2 with no kernel of its own.
    d_image, inverse = (
        zeros(image.shape),
        np.divide(1, view.depth, out=np.zeros_like(view.depth), where=view.depth > 0),
    )
    # A Gaussian at an edge rightly overlaps the other surface, so edges are no evidence.
    near = np.ones((5, 5), np.uint8)
    inverse *= cv2.dilate(view.depth, near) * cv2.dilate(inverse, near) < 1.1
    d_image[0], d_image[1], d_image[2] = inverse > 0, inverse, inverse * inverse
    weight, first, second = trainer.backward(splats, d_image)[0].features[:3, : table.count]
    shown = np.flatnonzero(np.repeat(trainer.rasteriser.seen != 0, LANES)[: table.count] & (weight > SHOWN))
    camera = trainer.poses.camera(view.photo)
    z = camera.rotation[2] @ splats.means[:, shown] + camera.translation[2]
    error = np.sqrt(np.maximum(1 + z * (z * second[shown] - 2 * first[shown]) / weight[shown], 0))
    error *= z * first[shown] < weight[shown]  # one that shows through from behind may be another view's surface
    score = DEPTH_SHARE * np.minimum(error / FULL_ERROR, 1) + (1 - DEPTH_SHARE) * (1 - _opacity(table)[shown])
    strikes = table.column("strikes", 1)[0]
    strikes[shown] = (strikes[shown] + 1) * (score > 0.5)


def prune(table: Table) -> None:
    """Remove the Gaussians that have struck out, and those too faint to matter."""
    strikes = table.column("strikes", 1)[0, : table.count]
    table.select(np.flatnonzero((strikes < STRIKES) & (_opacity(table) > FAINT)))


def split(table: Table, count: int) -> None:
    """Halve, along its longest axis, each of the `count` Gaussians that the photos pull hardest to and fro."""
    pull = np.sqrt(table.rows("means.second").sum(axis=1) / np.maximum(table.rows("adam.weights")[:, 1], 1e-6))
    scales = table.rows("scales")
    longest = np.exp(scales.max(axis=1))
    need = pull * longest * (longest > SMALLEST * table.rows("pixel")[:, 0])
    chosen = np.sort(np.argpartition(-need, count)[:count])
    chosen = chosen[need[chosen] > 0]
    axis = scales[chosen].argmax(axis=1)
    turns: Array = np.array(rotation(tuple(table.rows("quats")[chosen].T)))
    shift = 0.6 * longest[chosen, None] * turns[:, axis, np.arange(len(chosen))].T
    table.rows("scales")[chosen, axis] += np.float32(np.log(0.7))
    opacity = 1 - (1 - np.minimum(_opacity(table)[chosen], 0.99)) ** 0.75
    table.rows("opacities")[chosen, 0] = np.log(np.maximum(opacity, 1e-6) / (1 - opacity))
    twins = {name: table.rows(name)[chosen] for name in table.columns}
    table.rows("means")[chosen] -= shift
    table.append(twins | {"means": twins["means"] + shift})
