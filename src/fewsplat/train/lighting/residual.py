"""What a photo shows that its light and the scene do not explain: a shadow out of place, or a passer-by."""

import cv2
import numpy as np

from fewsplat.depth.prior import VERIFIED
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings
from fewsplat.scene.lighting.relight import unblended
from fewsplat.scene.lighting.shading import DIRECTION, VISIBILITY, shade
from fewsplat.train.lighting.blank import Patches, grown
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.survey import SAME

BEHIND = 0.4  # the share of a passer-by that is in front of surface that other photos confirm, or of nothing
STRANGE = 0.05  # the least blurred error in colour that marks a transient
UNUSUAL = 3.5  # and the least, in medians of the photo's errors
CONTRAST = 0.08  # the least difference in colour between sun and shadow that tells them apart


def transients(collection: Collection, photo: int, image: Array, colours: Array) -> Array:
    """(H, W) bool, where a photo is unlike the (3, H, W) `colours` given to the rasteriser's `image`.

    Thin errors are misalignment. Those that stereo verified, or with nothing sure behind them, are faults of the
    scene. All these stay in the loss, or they would never be put right.
    """
    usable, depth = collection.surfaces[photo], _depth(image, colours.shape[1:])
    if not usable.any():
        return usable
    reach = max(1, round(max(usable.shape) / 200))
    errors = np.where(depth > 0, colours - _colours(collection, photo), np.float32(1))
    error = np.sqrt(np.mean([cv2.blur(part * usable, (3, 3)) ** 2 for part in errors], axis=0))
    marked = (error > max(STRANGE, UNUSUAL * float(np.median(error[usable])))).view(np.uint8)
    marked = usable & grown(cv2.medianBlur(marked, 4 * reach + 1) > 0, reach + 1)
    patches, behind = Patches(marked), collection.confirmed(photo, depth * marked) | (depth == 0)
    unmatched = patches.share(collection.priors[photo].trust < VERIFIED) > 0.3
    return patches.pixels(unmatched & (patches.share(behind) > BEHIND))


def _depth(image: Array, shape: tuple[int, ...]) -> Array:
    depth, alpha = image[-2:, : shape[0], : shape[1]]
    return (alpha > 0.5) * depth / np.maximum(alpha, 1e-6)


def _colours(collection: Collection, photo: int) -> Array:
    return collection.photos[photo].pixels.transpose(2, 0, 1) / np.float32(255)


def _shadows_of(passers: Array, darker: Array, depth: Array, camera: Camera, sun: Array) -> Array:
    """The patches of `darker` from which the way to the sun leads through a passer-by, who need not touch them."""
    people, patches = Patches(passers), Patches(cv2.medianBlur(darker.view(np.uint8), 3) > 0)
    # People stand on the nearest of the surface that they hide.
    feet = np.full(len(people.areas), np.inf, np.float32)
    np.minimum.at(feet, people.labels[passers & (depth > 0)], depth[passers & (depth > 0)])
    y, x = np.nonzero(patches.labels)
    points, blocked = camera.unproject(np.stack([x, y], axis=1) + 0.5, depth[y, x]), np.zeros_like(darker)
    for distance in np.geomspace(0.01, 1, 40):
        inside, at, z = sightings(camera, points + distance * depth[y, x, None] * sun)
        hit = inside[np.abs(z / feet[people.labels[at]] - 1) < 0.1]
        blocked[y[hit], x[hit]] = True
    return grown(patches.pixels(patches.share(blocked) > 0.3), 2)


class Residual:
    """Each pixel's colour is placed on the line from its colour in shadow to its colour in the sun."""

    def __init__(self, collection: Collection, photo: int, camera: Camera, image: Array, light: Array) -> None:
        usable = collection.surfaces[photo]
        surface, crop = unblended(image), np.s_[..., : len(usable), : usable.shape[1]]
        drawn, depth = surface[VISIBILITY][crop].copy(), _depth(image, usable.shape)
        surface[VISIBILITY] = 0
        dark = shade(surface, light)[crop]
        surface[VISIBILITY] = 1
        span, seen = shade(surface, light)[crop] - dark, _colours(collection, photo) - dark
        contrast = np.mean(span * span, axis=0)
        shown = (np.mean(seen * span, axis=0) / (contrast + 1e-6)).clip(0, 1)
        self.transient = transients(collection, photo, image, dark + shown * span)
        clear = usable & ~self.transient & (contrast > CONTRAST**2) & (depth > 0)
        things, low = Patches(self.transient), collection.compass.elevations(camera) < 0
        people = things.pixels((things.share(low) > 0.3) & (things.areas > 0.001 * low.size))
        self.transient |= _shadows_of(people, clear & (drawn - shown > 0.5), depth, camera, light[DIRECTION])
        clear &= ~self.transient
        # Shadows are all or nothing, which keeps texture out of them.
        self._shown = cv2.medianBlur(np.where(clear, (3 * shown - 1).clip(0, 1), drawn), 3)
        self._camera, self._depth = camera, clear * depth

    def correct(self, visibility: Array, points: Array) -> None:
        """Give the (3, M) points that the photo sees the visibility that it shows."""
        inside, at, z = sightings(self._camera, points.T)
        seen = np.abs(self._depth[at] - z) < SAME * z
        visibility[inside[seen]] = self._shown[at][seen]
