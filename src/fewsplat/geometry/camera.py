"""The pinhole camera. Its conventions are in docs/conventions.md."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fewsplat.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Camera:
    """An undistorted camera: OpenCV axes, first pixel's centre at (0.5, 0.5)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    cam_from_world: Array = field(default_factory=lambda: np.eye(4))  # (4, 4) float64, rigid

    def __post_init__(self) -> None:
        # numpy's own scalars would turn float32 arithmetic into float64, and change results' last bits.
        kinds = {"width": int, "height": int, "fx": float, "fy": float, "cx": float, "cy": float}
        vars(self).update({name: kind(getattr(self, name)) for name, kind in kinds.items()})
        vars(self)["cam_from_world"] = np.ascontiguousarray(self.cam_from_world, np.float64)

    @property
    def intrinsics(self) -> Array:
        """The 3x3 matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    @property
    def rotation(self) -> Array:
        """World to camera; its rows are the camera's right, down and forward."""
        return self.cam_from_world[:3, :3]

    @property
    def translation(self) -> Array:
        return self.cam_from_world[:3, 3]

    @property
    def centre(self) -> Array:
        """Where the camera is, in the world."""
        return -self.rotation.T @ self.translation

    @property
    def world_from_cam(self) -> Array:
        return rigid(self.rotation.T, self.centre)

    def as_json(self) -> dict[str, Any]:
        """Plain values, which the constructor takes back."""
        return vars(self) | {"cam_from_world": self.cam_from_world.tolist()}

    def posed(self, cam_from_world: Array) -> Self:
        return replace(self, cam_from_world=cam_from_world)

    def resized(self, width: int, height: int) -> Self:
        """The same view on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def rebased(self, origin: Array, unit: float = 1.0) -> Self:
        """The same view in a world whose points are `(X - origin) / unit`."""
        return self.posed(rigid(self.rotation, (self.translation + self.rotation @ origin) / unit))

    def project(self, points: Array) -> tuple[Array, Array]:
        """World points (..., 3) to pixel positions (..., 2) and depths (...). Depth is negative behind."""
        local = points @ self.rotation.T + self.translation
        depth = local[..., 2]
        safe = np.where(np.abs(depth) > 1e-30, depth, 1e-30)[..., None]
        return local[..., :2] / safe * (self.fx, self.fy) + (self.cx, self.cy), depth

    def unproject(self, pixels: Array, depth: Array) -> Array:
        """Pixel positions (..., 2) and depths (...) to world points (..., 3)."""
        plane = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        local = np.concatenate([plane * depth[..., None], depth[..., None]], axis=-1)
        return local @ self.rotation + self.centre

    def pixel_centres(self) -> Array:
        """(H, W, 2) positions, x first."""
        return np.stack(np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5), axis=-1)


def rigid(rotation: Array, translation: Array) -> Array:
    """The 4x4 matrix of `X -> rotation @ X + translation`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def look_at(eye: Array, target: Array, down: Array) -> Array:
    """`cam_from_world` of a camera at `eye` that faces `target`."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(down, forward)
    right /= np.linalg.norm(right)
    rotation = np.stack([right, np.cross(forward, right), forward])
    return rigid(rotation, -rotation @ eye)
