"""Seeds from SIFT, on the picture as it is or on simulated slanted views of it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.picture import Picture
from fewsplat.matching.seeds import Seeds

_BLOCK = 1024
_MOST_RATIO = 0.95


@dataclass(frozen=True, eq=False)
class Features:
    positions: Array  # (N, 2)
    frames: Array  # (N, 2, 2): from the descriptor's own axes to the picture's
    descriptors: Array  # (N, 128) float32 RootSIFT, of unit length


@dataclass(frozen=True)
class Look:
    """One way of looking at a picture."""

    size: int  # the long side; SIFT doubles it for its first octave
    count: int  # the most features kept
    tilt: float = 1.0  # how much the picture is squeezed, as a slanted surface would be
    degrees: float = 0.0  # the direction of the squeeze


QUICK = (Look(512, 2000),)
FULL = (Look(1024, 6000),)
SLANTED = (
    Look(800, 3000),
    *(Look(800, 1500, 1.8, degrees) for degrees in range(0, 180, 45)),
    *(Look(800, 800, 3.2, degrees) for degrees in range(0, 180, 30)),
)


@dataclass(eq=False)
class Sift:
    """A matcher that finds each picture's features once."""

    looks: tuple[Look, ...]
    found: dict[Picture, Features] = field(default_factory=dict)

    def features(self, picture: Picture) -> Features:
        if picture not in self.found:
            parts = zip(*(_detect(picture, look) for look in self.looks), strict=True)
            self.found[picture] = Features(*map(np.concatenate, parts))
        return self.found[picture]

    def __call__(self, first: Picture, second: Picture) -> Seeds:
        a, b = self.features(first), self.features(second)
        i, j = _nearest(a, b)
        return Seeds(a.positions[i], b.positions[j], b.frames[j] @ np.linalg.inv(a.frames[i]))


def _detect(picture: Picture, look: Look) -> tuple[Array, Array, Array]:
    grey, view_from_picture = _view(picture.grey, look)
    sift = cv2.SIFT.create(look.count, 3, 0.008, 10, 1.6, True)
    usable = cv2.warpAffine(picture.usable.view(np.uint8), view_from_picture, grey.shape[::-1])
    points, raw = sift.detectAndCompute(grey, usable)
    x, y, size, degrees = np.array([(*p.pt, p.size, p.angle) for p in points]).reshape(-1, 4).T
    cos, sin = size * np.cos(np.radians(degrees)), size * np.sin(np.radians(degrees))
    back = cv2.invertAffineTransform(view_from_picture)
    positions = np.stack([x, y], axis=1) @ back[:, :2].T + back[:, 2] + 0.5
    frames = back[:, :2] @ np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    raw = np.zeros((0, 128), np.float32) if raw is None else raw
    order = np.lexsort((degrees, size, y, x))  # OpenCV's order depends on its threads
    return positions[order], frames[order], np.sqrt(raw / (raw.sum(axis=1, keepdims=True) + 1e-6))[order]


def _view(grey: Array, look: Look) -> tuple[Array, Array]:
    """The picture as `look` sees it, and the 2x3 map to it in OpenCV's pixel coordinates."""
    zoom = min(1, look.size / max(grey.shape))
    grey, matrix = _shrunk(grey, zoom, zoom)
    if look.degrees:
        turn = cv2.getRotationMatrix2D((0, 0), look.degrees, 1)
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * grey.shape[::-1] @ turn[:, :2].T
        turn[:, 2] = -corners.min(axis=0)
        width, height = np.ceil(np.ptp(corners, axis=0)).astype(int)
        grey = cv2.warpAffine(grey, turn, (width, height), borderMode=cv2.BORDER_REPLICATE)
        matrix = np.vstack([turn, (0, 0, 1)]) @ matrix
    grey, squeeze = _shrunk(grey, 1 / look.tilt, 1)
    return grey, (squeeze @ matrix)[:2]


def _shrunk(grey: Array, across: float, down: float) -> tuple[Array, Array]:
    size = max(1, round(grey.shape[1] * across)), max(1, round(len(grey) * down))
    x, y = size[0] / grey.shape[1], size[1] / len(grey)
    matrix = np.array([(x, 0, (x - 1) / 2), (0, y, (y - 1) / 2), (0, 0, 1)])
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA), matrix


def _nearest(a: Features, b: Features) -> tuple[Array, Array]:
    """Indices of mutually nearest descriptors, the most distinctive first."""
    if min(len(a.positions), len(b.positions)) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    found, best_for_b = [], np.zeros(len(b.positions), np.float32)
    for start in range(0, len(a.positions), _BLOCK):
        similarity = a.descriptors[start : start + _BLOCK] @ b.descriptors.T
        np.maximum(best_for_b, similarity.max(axis=0), out=best_for_b)
        rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
        best = similarity[rows, nearest]
        similarity[rows, nearest] = 0
        found.append((nearest, best, similarity.max(axis=1)))
    j, best, second = map(np.concatenate, zip(*found, strict=True))
    ratio = np.sqrt((1.0001 - best) / (1.0001 - second))
    i = np.flatnonzero((best >= best_for_b[j]) & (ratio < _MOST_RATIO))
    i = i[np.argsort(ratio[i], kind="stable")]
    return i, j[i]
