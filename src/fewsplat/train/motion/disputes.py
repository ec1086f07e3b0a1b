"""Moving the background's guessed depth back from where another camera sees a different colour.

Stereo fills what it cannot match from the surfaces around, so an open door is guessed to be level with its wall.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.decode import fitted
from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.train.exposure import measure_gains

UNLIKE = 0.2  # the log of the ratio from which two colours differ
HIDDEN = 1.1  # of another camera's depth: from there on, it does not see a point
COST, GAIN = 0.15, 0.15  # shares of a window's pixels: what going e times as far costs, and what any move must gain
# Only farther. A guess moved nearer fits the cameras better still, but hangs in the air between them.
_FACTORS = np.geomspace(1, 2.5, 17, dtype=np.float32)
_SIDE, _WINDOW, _WITNESSES = 128, 7, 6
_DARK = 20  # levels added, since the ratios of dark colours are noise
_NEAR = np.ones((3, 3), np.uint8)


def undisputed(plates: Sequence[Photo], priors: Sequence[DepthPrior]) -> list[DepthPrior]:
    """Each patch of proposed depth goes back along its rays until the others agree with it or cannot see it."""
    small = [plate.resized(*fitted(plate.pixels.shape[1::-1], _SIDE)) for plate in plates]
    cameras, coarse = [plate.camera for plate in small], list(map(DepthPrior.like, priors, small))
    gains = np.exp(measure_gains(plates, priors))
    colours = [np.log(plate.pixels / gain + _DARK, dtype=np.float32) for plate, gain in zip(small, gains, strict=True)]
    ranges = [(cv2.erode(colour, _NEAR), cv2.dilate(colour, _NEAR)) for colour in colours]
    unit = float(np.ptp([camera.centre for camera in cameras], axis=0).max())

    def disputed(i: int, factor: float) -> Array:
        """The share of the pixels around each that are guesses, and disputed at `factor` times their depth."""
        guessed = coarse[i].trust == PROPOSED
        points = cameras[i].unproject(cameras[i].pixel_centres()[guessed], factor * coarse[i].depth[guessed])
        own, found = colours[i][guessed], np.zeros(len(points), bool)
        for j in neighbours(cameras, i, _WITNESSES, unit):
            inside, at, z = sightings(cameras[j], points)
            excess = np.maximum(ranges[j][0][at] - own[inside], own[inside] - ranges[j][1][at]).max(axis=1)
            found[inside] |= (excess > UNLIKE) & (z < HIDDEN * coarse[j].depth[at])
        shares = np.zeros(guessed.shape, np.float32)
        shares[guessed] = found
        return cv2.blur(shares, (_WINDOW, _WINDOW))

    def moved(i: int, prior: DepthPrior) -> DepthPrior:
        costs = [disputed(i, factor) + COST * np.log(factor) + GAIN * (factor > 1) for factor in _FACTORS]
        factors = cv2.medianBlur(_FACTORS[np.argmin(costs, axis=0)], 5)
        factors = cv2.resize(factors, prior.depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return replace(prior, depth=np.where(prior.trust == PROPOSED, factors * prior.depth, prior.depth))

    return [moved(i, prior) for i, prior in enumerate(priors)]
