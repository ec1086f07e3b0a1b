"""Cameras that came with the photos, in the form that every reader returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from struct import error as StructError
from tokenize import TokenError

import cv2
import numpy as np

from fewsplat.capture.photo import Distortion
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.runtime.errors import InputError

_BUILT_IN = OSError, ValueError, LookupError, TypeError, ArithmeticError, EOFError, SyntaxError, SystemError
MALFORMED = *_BUILT_IN, StructError, TokenError, cv2.error
"""What parsers raise on a damaged file; numpy reads a .npy header as Python source."""


@dataclass(frozen=True, eq=False)
class Given:
    """One image's camera, as its file states it."""

    name: str
    cam_from_world: Array
    lens: Callable[[tuple[int, int]], tuple[Camera, Distortion]]  # takes the picture's size: not all files say it
    mask: str | None = None
    depth: str | None = None


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Report malformed content met inside the block as a fault of `where`."""
    try:
        yield
    except MALFORMED as error:
        cause = " ".join(str(error).split())
        if isinstance(error, KeyError):
            cause = f"{cause} is missing"
        elif isinstance(error, UnicodeError):
            cause = "it is not UTF-8 text"
        elif isinstance(error, StructError):
            cause = "it is cut short or damaged"
        raise InputError(f"{where} cannot be used: {cause}; correct it or export the cameras again") from error


def from_camera_axes(axes: Array, centre: Array) -> Array:
    """`cam_from_world`, from columns that point right, down and forward. Raises ValueError unless rigid."""
    if not (np.isfinite(axes).all() and np.isfinite(centre).all()):
        raise ValueError("the pose is not finite")
    left, stretch, right = np.linalg.svd(axes)
    if np.abs(stretch - 1).max() > 0.01 or np.linalg.det(axes) < 0:
        raise ValueError("the pose is not rigid: it scales, shears or mirrors")
    rotation = (left @ right).T  # takes out the rounding of printed numbers
    return rigid(rotation, -rotation @ centre)


def text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def stated(lens: tuple[Camera, Distortion]) -> Callable[[tuple[int, int]], tuple[Camera, Distortion]]:
    """`Given.lens` of a file that states the picture's size."""
    return lambda _: lens
