"""Cameras while they are being solved."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid

LOG_FOCAL, RADIAL, CENTRE = 0, 1, 2
"""A lens is four numbers: COLMAP's SIMPLE_RADIAL on the matching grid, with the focal's logarithm."""

ANY_FOCAL = 0.7
"""The standard deviation of a log focal length that nothing is known of."""
_STRAY = 0.003
_USUAL_FOCAL = 0.85  # of the long side: between a phone's main camera and a normal lens


@dataclass(frozen=True)
class Slack:
    """Standard deviations of the lenses about their guesses; a centre's are shares of the long side."""

    exif_focal: float = 0.03
    radial: float = 0.03
    centre: float = 1e-4
    # The same between photos that seem to come from one camera.
    own_focal: float = 1e-4
    own_centre: float = 1e-5


@dataclass(frozen=True, eq=False)
class Model:
    """Every photo has a lens; those placed so far have a pose."""

    guesses: tuple[Camera, ...]  # what was believed before matching
    from_exif: Array  # (V,) bool: whether a guess's focal length rests on EXIF
    devices: Array  # (V,) equal for photos that seem to come from one camera
    lenses: Array  # (V, 4)
    poses: dict[int, Array]  # photo -> cam_from_world
    slack: Slack = Slack()
    # photo -> (2, N): its anchors' inverse depths, or 0, and their relative errors
    hints: dict[int, Array] = field(default_factory=dict)  # at the scale of the poses
    readings: dict[int, Array] = field(default_factory=dict)  # from a sensor, in metres

    def camera(self, photo: int) -> Camera:
        """Without the lens's distortion; at the origin if not placed."""
        focal, (cx, cy) = np.exp(self.lenses[photo, LOG_FOCAL]), self.lenses[photo, CENTRE:]
        pinhole = replace(self.guesses[photo], fx=focal, fy=focal, cx=cx, cy=cy)
        return pinhole.posed(self.poses.get(photo, np.eye(4)))

    def rays(self, photo: int, positions: Array) -> Array:
        """Where the rays of pixel positions (N, 2) meet the camera's plane z = 1: (N, 2)."""
        return undistorted(self.lenses[photo, :, None], positions.T).T

    @property
    def focals(self) -> Array:
        return np.exp(self.lenses[:, LOG_FOCAL])

    @property
    def focal_spreads(self) -> Array:
        """(V,) how far each guess's log focal may be off."""
        return np.where(self.from_exif, self.slack.exif_focal, ANY_FOCAL)

    @property
    def focal_groups(self) -> Array:
        """(V,) equal for photos that are taken to have one focal length."""
        return self.devices if self.slack.own_focal < 0.1 else np.arange(len(self.devices))

    def lens_covariance(self, wary: bool = False) -> Array:
        """(4V, 4V): the prior belief about all lenses.

        `wary` allows each principal point the few pixels by which real ones stray. Two photos always get
        that, since they have no third to contradict the focal length that such an error would suggest.
        """
        sizes = np.array([(camera.width, camera.height) for camera in self.guesses])
        same, own, slack = self.devices == self.devices[:, None], np.eye(len(sizes)), self.slack
        if wary or len(self.poses) == 2:
            slack = replace(slack, own_centre=max(slack.own_centre, _STRAY))
        # A camera turned on its side keeps its focal length, but its principal point turns with it.
        centre = (slack.centre**2 * (same & (sizes[:, 0] == sizes[:, :1])) + slack.own_centre**2 * own) * sizes.max(
            1
        ) ** 2
        focal = self.focal_spreads**2 * same + slack.own_focal**2 * own
        radial = slack.radial**2 * (same + min(1, 2 * slack.own_focal) ** 2 * own + 1e-6 * own)
        return np.einsum("cij,cd->icjd", [focal, radial, centre, centre], np.eye(4)).reshape(4 * len(sizes), -1)

    def with_focals(self, focals: Sequence[float] | Array) -> Self:
        lenses = self.lenses.copy()
        lenses[:, LOG_FOCAL] = np.log(focals)
        return replace(self, lenses=lenses)

    def with_slack(self, **changes: float) -> Self:
        return replace(self, slack=replace(self.slack, **changes))

    def scaled(self, factor: float) -> Self:
        poses = {i: rigid(pose[:3, :3], factor * pose[:3, 3]) for i, pose in self.poses.items()}
        return replace(self, poses=poses, hints={i: each / [[factor], [1]] for i, each in self.hints.items()})

    def only(self, photos: Iterable[int]) -> Self:
        return replace(self, poses={photo: self.poses[photo] for photo in sorted(photos)})


PARTS = Model, Slack, Camera
"""The dataclasses in a model, for keeping one on disk."""


def lenses_of(cameras: Sequence[Camera]) -> Array:
    return np.array([(np.log(camera.fx), 0, camera.cx, camera.cy) for camera in cameras])


def unplaced(cameras: Sequence[Camera], from_exif: Sequence[bool], devices: Sequence[Hashable]) -> Model:
    """Lenses as guessed, and no poses. Only a focal length from EXIF is taken from `cameras`."""
    focals = [
        c.fx if known else _USUAL_FOCAL * max(c.width, c.height) for c, known in zip(cameras, from_exif, strict=True)
    ]
    guesses = tuple(replace(camera, fx=focal, fy=focal) for camera, focal in zip(cameras, focals, strict=True))
    names = [
        (device, max(c.width, c.height), min(c.width, c.height)) for device, c in zip(devices, cameras, strict=True)
    ]
    return Model(guesses, np.array(from_exif, bool), np.array([names.index(n) for n in names]), lenses_of(guesses), {})


def distorted(lenses: Array, plane: Array) -> Array:
    """Points (2, N) on the plane z = 1 to pixel positions, through lenses (4, N)."""
    return np.exp(lenses[LOG_FOCAL]) * (1 + lenses[RADIAL] * (plane**2).sum(axis=0)) * plane + lenses[CENTRE:]


def undistorted(lenses: Array, positions: Array) -> Array:
    """The inverse of `distorted`, by Newton's method on the radius."""
    bent = (positions - lenses[CENTRE:]) * np.exp(-lenses[LOG_FOCAL])
    bend = np.maximum(lenses[RADIAL] * (bent**2).sum(axis=0), -0.14)  # below -4/27 no ray lands there
    ratio = 1 - bend / (1 + 3 * bend.clip(0))
    for _ in range(3):
        ratio -= (ratio + bend * ratio**2 * ratio - 1) / (1 + 3 * bend * ratio**2)
    return bent * ratio
