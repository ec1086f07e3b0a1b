"""What a scene with lighting stores beside its Gaussians."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.lighting.shading import DIRECTION, SKY, SUN, VALUES
from fewsplat.scene.lighting.sky import Compass

Component = Literal["reflectance", "visibility", "sun", "sky"]
COMPONENTS: tuple[Component, ...] = get_args(Component)
_PREFIX = "lighting."


@dataclass(frozen=True, eq=False)
class Light:
    """One photo's light, or one made from others."""

    values: Array  # laid out as in `shading`; in the unconstrained model, the four codes
    sky: Array  # the visible sky, as a map
    correction: Array | None = None  # int8 percent for each Gaussian: its visibility less the shadow map's

    def blended(self, other: Self, share: float) -> Self:
        """`share` of the way to another light. The sun travels, and its shadows with it."""
        values = (1 - share) * self.values + share * other.values
        if len(values) == VALUES:
            values[DIRECTION] /= max(float(np.linalg.norm(values[DIRECTION])), 1e-9)
        sky = ((1 - share) * self.sky + share * other.sky).astype(np.float32)
        if self.correction is None or other.correction is None:
            return type(self)(values, sky)
        # A correction holds only while the sun is near where its photo had it.
        weights = max(0, 1 - 4 * share), max(0, 4 * share - 3)
        correction = float(weights[0]) * self.correction + float(weights[1]) * other.correction
        return type(self)(values, sky, correction.astype(np.int8))


@dataclass(frozen=True, eq=False)
class Lighting:
    surface: Array  # (N, 8) channels as in `shading`, or (N, 64) features, of the first N Gaussians
    lights: tuple[Light, ...]  # one for each shot
    compass: Compass
    weights: Array | None = None  # the unconstrained model's networks

    def with_sun(self, light: Light, azimuth: float, elevation: float) -> Light:
        """A light with its sun moved. If it is overcast, half of its sky's light becomes the sun's."""
        if self.weights is not None:
            raise InputError("--sun needs a sun, which the unconstrained model lacks; fit with --lighting outdoor")
        if not (np.isfinite(azimuth) and 0 <= elevation <= 90):
            raise InputError(f"--sun {azimuth:g} {elevation:g} is not in the sky; give an elevation of 0 to 90")
        values = light.values.copy()
        values[DIRECTION] = self.compass.direction(azimuth, elevation)
        if values[SUN].sum() < 0.5 * values[SKY].sum():
            values[SUN], values[SKY] = values[SUN] + values[SKY], 0.5 * values[SKY]
        return replace(light, values=values, correction=None)

    def arrays(self) -> dict[str, Array]:
        """As named in the scene's file."""
        named = {"surface": self.surface, "axes": self.compass.axes, "weights": self.weights}
        named["skyline"] = np.array([self.compass.skyline])
        for name in ("values", "sky", "correction"):
            parts = [getattr(light, name) for light in self.lights]
            named[name] = None if parts[0] is None else np.stack(parts)
        return {_PREFIX + name: array for name, array in named.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self | None:
        named = {name.removeprefix(_PREFIX): v for name, v in arrays.items() if name.startswith(_PREFIX)}
        if not named:
            return None
        parts = (named[name] for name in ("values", "sky", "correction") if name in named)
        return cls(
            named["surface"],
            tuple(map(Light, *parts)),
            Compass(named["axes"], float(named["skyline"][0])),
            named.get("weights"),
        )
