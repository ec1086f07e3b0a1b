"""The world that training works in: centred on the scene, with a typical depth of 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.scene.gaussians import Gaussians

_FAR = 1000  # this many units from zero, float32 positions would be a twentieth of a pixel off


@dataclass(frozen=True, eq=False)
class Workspace:
    """Step sizes and float32 precision assume this world; users never see it."""

    centre: Array
    unit: float

    @classmethod
    def around(cls, photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> Self:
        known = [(p.camera, d.depth[d.depth > 0]) for p, d in zip(photos, priors, strict=True) if d.depth.any()]
        depths = [float(np.median(depth[:: len(depth) // 5000 + 1])) for _, depth in known]
        middles = [c.centre + depth * c.rotation[2] for (c, _), depth in zip(known, depths, strict=True)]
        return cls(np.mean(middles, axis=0), float(np.median(depths)))

    @property
    def offset(self) -> Array:
        """What is taken off stored positions: nothing, unless float32 could not hold them."""
        return self.centre if np.abs(self.centre).max() > _FAR * self.unit else np.zeros(3)

    def photo(self, photo: Photo) -> Photo:
        return replace(photo, camera=photo.camera.rebased(self.centre, self.unit))

    def prior(self, prior: DepthPrior) -> DepthPrior:
        return replace(prior, depth=prior.depth / np.float32(self.unit))

    def camera_in_world(self, camera: Camera) -> Camera:
        return camera.rebased(-self.centre / self.unit, 1 / self.unit)

    def gaussians_in_world(self, gaussians: Gaussians) -> Gaussians:
        means = (gaussians.means * np.float64(self.unit) + (self.centre - self.offset)).astype(np.float32)
        return replace(gaussians, means=means, log_scales=gaussians.log_scales + np.float32(np.log(self.unit)))
