"""A photo made ready for matching."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fewsplat.capture.calibrate import detail
from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.matching.patches import Pyramid, pyramid

SIZE = 1024
"""The long side on which photos are matched, and in whose pixels errors are counted."""
_SMALLEST = 512
_CELLS = 2000
_MARGIN = 6


@dataclass(frozen=True, eq=False)
class Picture:
    """Its anchors, the sharpest corner in each cell of a grid, are what is looked for in other pictures."""

    grey: Array  # (H, W) uint8
    usable: Array  # (H, W) bool: away from the border and from what is masked
    camera: Camera  # the photo's own, on this grid

    @cached_property
    def pyramid(self) -> Pyramid:
        return pyramid(self.grey)

    @cached_property
    def cell(self) -> int:
        """The side of a cell, in pixels."""
        return max(10, round(np.sqrt(np.count_nonzero(self.usable) / _CELLS)))

    @property
    def columns(self) -> int:
        return self.grey.shape[1] // self.cell

    @cached_property
    def anchors(self) -> Array:
        """(N, 2) float32 positions, row by row; NaN where a cell shows nothing."""
        cell, columns, rows = self.cell, self.columns, len(self.grey) // self.cell
        corners = cv2.cornerMinEigenVal(cv2.GaussianBlur(self.grey, (0, 0), 1.0), 5) * self.usable
        cells = corners[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
        # Without a cell's rim, two neighbours cannot both take the corner between them.
        inner = cells[:, 2:-2, :, 2:-2].transpose(0, 2, 1, 3).reshape(rows * columns, -1)
        (row, column), (y, x) = (np.divmod(np.arange(len(inner)), columns), np.divmod(inner.argmax(1), cell - 4))
        anchors = np.stack([column * cell + x, row * cell + y], axis=1) + 2.5
        return np.where(inner.max(axis=1, keepdims=True) > 1e-6, anchors, np.nan).astype(np.float32)

    def cells_at(self, positions: Array) -> Array:
        """The index of the anchor whose cell holds each position (N, 2)."""
        last = self.columns - 1, len(self.anchors) // self.columns - 1
        column, row = np.clip(positions // self.cell, 0, last).astype(int).T
        return row * self.columns + column

    def shows(self, positions: Array) -> Array:
        """Whether each position (N, 2) is usable."""
        x, y = np.clip(np.nan_to_num(positions), 0, np.array(self.grey.shape[::-1]) - 1).astype(int).T
        return self.usable[y, x]


def picture(photo: Photo, size: int = SIZE) -> Picture:
    fine = detail(photo, size)
    grey, mask = fine.grey, np.ones_like(fine.grey) if fine.mask is None else fine.mask.astype(np.uint8)
    if (zoom := _SMALLEST / max(grey.shape)) > 1:  # or a patch would span several surfaces
        shape = round(zoom * grey.shape[1]), round(zoom * grey.shape[0])
        grey = cv2.resize(grey, shape, interpolation=cv2.INTER_CUBIC)
        mask = cv2.resize(mask, shape, interpolation=cv2.INTER_NEAREST_EXACT)
    reach = np.ones((2 * _MARGIN + 1,) * 2, np.uint8)
    usable = cv2.erode(mask, reach, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)) > 0
    return Picture(grey, usable, fine.camera.resized(*grey.shape[::-1]))
