"""The visible sky: a smooth colour for each direction, behind the Gaussians."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.rotations import facing
from fewsplat.poses.upright import upright
from fewsplat.raster.harmonics import DC
from fewsplat.scene.gaussians import Gaussians

ROWS, COLUMNS = 64, 128  # of a sky map, from the nadir up and from straight behind
HORIZON = -8  # degrees; the least elevation of sky, allowing for cameras that all tilt up
_COARSE = 4  # pixels between the rays that are looked up
_DOME, _DOME_RADIUS = 3000, 30  # Gaussians, and units


@dataclass(frozen=True, eq=False)
class Compass:
    """In degrees: azimuth is 0 where the first photo looks and 90 to its right; the horizon is at 0."""

    axes: Array  # its rows are right, up and ahead
    skyline: float = 90.0  # the lowest elevation at which a photo shows sky

    @classmethod
    def of(cls, cameras: list[Camera]) -> Self:
        ahead = np.array([camera.centre + camera.rotation[2] for camera in cameras])
        first = cameras[0].rotation
        up = -first.T @ upright([camera.cam_from_world for camera in cameras], ahead)[0][0][:3, 1]
        right = np.cross(first[2] - 0.01 * first[1], up)
        right /= np.linalg.norm(right)
        return cls(np.stack([right, up, np.cross(up, right)]))

    @property
    def up(self) -> Array:
        return self.axes[1]

    def direction(self, azimuth: float | Array, elevation: float | Array) -> Array:
        a, e = np.radians(azimuth), np.radians(elevation)
        return np.stack([np.sin(a) * np.cos(e), np.sin(e), np.cos(a) * np.cos(e)], axis=-1) @ self.axes

    def angles(self, directions: Array) -> tuple[Array, Array]:
        """Azimuth and elevation of (..., 3) directions of any length."""
        right, up, ahead = np.moveaxis(directions @ self.axes.T, -1, 0)
        return np.degrees(np.arctan2(right, ahead)), np.degrees(np.arctan2(up, np.hypot(right, ahead)))

    def elevations(self, camera: Camera) -> Array:
        """(H, W), of each pixel's ray."""
        return _enlarged(self.angles(_rays(camera))[1], camera)

    def lowest(self, sky: Array, camera: Camera) -> float:
        """The elevation down to which a photo's (H, W) sky reaches."""
        return float(np.quantile(self.elevations(camera)[sky], 0.02)) if sky.any() else 90.0

    def cells(self, directions: Array) -> tuple[Array, Array]:
        """Where directions fall in a sky map: x and y, with cells' centres at whole numbers."""
        azimuth, elevation = self.angles(directions)
        x, y = (azimuth / 360 + 0.5) * COLUMNS - 0.5, (elevation / 180 + 0.5) * ROWS - 0.5
        return x.astype(np.float32), y.clip(0, ROWS - 1).astype(np.float32)


def _rays(camera: Camera) -> Array:
    small = camera.resized(-(-camera.width // _COARSE), -(-camera.height // _COARSE))
    return small.unproject(small.pixel_centres(), np.ones((small.height, small.width))) - small.centre


def _enlarged(values: Array, camera: Camera) -> Array:
    return cv2.resize(values.astype(np.float32), (camera.width, camera.height))


def _looked_up(sky: Array, compass: Compass, directions: Array) -> Array:
    return cv2.remap(sky, *compass.cells(directions), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def draw_sky(sky: Array, compass: Compass, camera: Camera) -> Array:
    """(H, W, 3) colours."""
    return _enlarged(_looked_up(sky, compass, _rays(camera)), camera)


def fit_sky(photo: Photo, is_sky: Array, compass: Compass) -> Array:
    """A sky map from a photo: its own clouds where it shows them, fading to their mean at each height.

    Below the skyline is the mean colour of the other pixels, which stands in for surroundings never seen.
    """
    pixels, camera, is_rest = photo.pixels, photo.camera, ~is_sky if photo.mask is None else ~is_sky & photo.mask
    rays = _rays(camera)
    x, y = (np.rint(part).astype(int).ravel() for part in compass.cells(rays))
    values = np.dstack([pixels / np.float32(255), np.ones(is_sky.shape, np.float32)]) * is_sky[..., None]
    sums = np.zeros((ROWS, COLUMNS, 4))
    np.add.at(
        sums, (y, x % COLUMNS), cv2.resize(values, rays.shape[1::-1], interpolation=cv2.INTER_AREA).reshape(-1, 4)
    )
    sums /= max(sums[..., 3].max(), 1e-9)
    ground = pixels[is_rest].mean(axis=0) / 255 if is_rest.any() else np.full(3, 0.4)
    whole = sums.sum(axis=(0, 1))
    sky = np.ones((ROWS, COLUMNS, 1)) * (whole[:3] / whole[3] if whole[3] else np.sqrt(ground))
    # Each round adds what the last one left unexplained, as far as the blur reaches.
    for across, down, doubt in ((COLUMNS, 2.5, 2e-4), (3, 1.5, 0.05), (0.6, 0.6, 0.1)):
        left = np.dstack([sums[..., :3] - sky * sums[..., 3:], sums[..., 3]])
        left = np.pad(left, ((0, 0), (COLUMNS, COLUMNS), (0, 0)), "wrap")
        left = cv2.GaussianBlur(left, (min(2 * int(3 * across) + 3, COLUMNS + 1), 0), across, sigmaY=down)
        left = left[:, COLUMNS:-COLUMNS]
        sky += left[..., :3] / (left[..., 3:] + doubt)
    skyline = min(compass.skyline, compass.lowest(is_sky, camera), 30)
    sky[: int(ROWS * (0.5 + skyline / 180))] = ground
    return sky.clip(0, 1).astype(np.float32)


def spiral(count: int) -> tuple[Array, Array]:
    """Azimuths and elevations spread evenly over the sphere, from the zenith down."""
    k = np.arange(count) + 0.5
    return k * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(1 - 2 * k / count))


def dome(sky: Array, compass: Compass, unit: float, middle: Array) -> Gaussians:
    """The sky as distant Gaussians, for files that have no background."""
    directions, radius = compass.direction(*spiral(_DOME)), _DOME_RADIUS * unit
    colours = _looked_up(sky, compass, directions[None])[0]
    scales = np.tile(np.log(radius * np.sqrt(4 * np.pi / _DOME) * np.array([0.8, 0.8, 0.1])), (_DOME, 1))
    quats = facing(directions, np.roll(directions, 1, axis=1))
    parts = middle + radius * directions, quats, scales, np.full(_DOME, 4), (colours[:, None] - 0.5) / DC
    return Gaussians(*(part.astype(np.float32) for part in parts))
