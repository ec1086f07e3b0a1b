"""A ray-cast building under a moving sun, with known reflectance and shadows, and passers-by.

The world's y axis points down. Light is a point sun and a sky that is brighter overhead; nothing bounces.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import raycast
from raycast import FLOOR

from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.camera import Camera
from fewsplat.scene.lighting.shading import DIRECTION

UP = np.array([0.0, -1, 0])
BOXES = (  # (lowest corner, highest corner)
    ((-4.5, FLOOR, -6), (4.5, FLOOR + 1, 3)),  # the ground
    ((-2.6, -1.3, 1.4), (2.6, FLOOR, 2.6)),  # the building
    ((-1.5, -0.9, 0.8), (1.5, -0.7, 1.4)),  # its porch, on two pillars
    ((-1.4, -0.7, 0.8), (-1.15, FLOOR, 1.05)),
    ((1.15, -0.7, 0.8), (1.4, FLOOR, 1.05)),
    ((-0.95, 0.15, -0.2), (-0.35, FLOOR, 0.3)),  # a plinth
)
BALL = np.array([0.6, FLOOR - 0.42, -0.2]), 0.42


@dataclass(frozen=True, eq=False)
class Daylight:
    direction: np.ndarray  # to the sun
    sun: np.ndarray  # linear colours
    sky: np.ndarray


@dataclass(frozen=True, eq=False)
class View(raycast.View):
    light: Daylight
    reflectance: np.ndarray  # (H, W, 3) linear, without passers-by
    shadow: np.ndarray  # (H, W) bool: a surface that the sun does not reach
    people: np.ndarray  # (H, W) bool


def daylight(azimuth, elevation, seed=0):
    """Azimuth 0 is behind the cameras."""
    rng, (a, e) = np.random.default_rng([seed, 7]), np.radians([azimuth, elevation])
    direction = np.array([np.sin(a) * np.cos(e), -np.sin(e), -np.cos(a) * np.cos(e)])
    sun, sky = (rng.uniform(0.8, 1.2) * np.array([1, 0.95, 0.85]), rng.uniform(0.2, 0.35) * np.array([0.85, 1, 1.2]))
    return Daylight(direction, sun * rng.uniform(0.9, 1.1, 3), sky * rng.uniform(0.9, 1.1, 3))


@cache
def views(count=12, width=200, height=150, people=False, one_light=False, crowd=0, paint=None, seed=0):
    """Views on an arc of 50 degrees, each under its own sun. With `people`, every third has passers-by.

    With `crowd`, all have that many. With `paint`, the building has that one colour, but for two signs.
    Each `seed` has its own suns and people.
    """
    rng = np.random.default_rng(3 + seed)
    azimuths, elevations = (rng.permutation(np.linspace(*ends, count)) for ends in ((-70, 70), (18, 58)))
    lights = [daylight(*angles, i) for i, angles in enumerate(zip(azimuths, elevations, strict=True), seed * count)]
    return [
        cast(
            raycast.arc_camera(degrees, width, height),
            lights[0 if one_light else i],
            f"{i}.png",
            _crowd(seed * count + i, 3 if people and (i + seed) % 3 == 1 else crowd),
            paint,
        )
        for i, degrees in enumerate(np.linspace(-25, 25, count))
    ]


def exact(views):
    """A capture, and its true depth as priors."""
    return raycast.capture(views), [DepthPrior(v.depth, np.uint8(VERIFIED * (v.depth > 0)), v.normal) for v in views]


def cast(camera: Camera, light, name="view.png", crowd=(), paint=None):
    """What `camera` sees, antialiased. Passers-by cast shadows too."""
    centres, colour, reflectance = camera.pixel_centres(), 0, 0
    for offset in ((-0.375, -0.125), (0.125, -0.375), (0.375, 0.125), (-0.125, 0.375)):
        depth, normal, shape, albedo, lit, rays = _look(camera, centres + offset, light, crowd, paint)
        shading = (lit * (normal @ light.direction))[..., None] * light.sun
        shading += (1 + 0.4 * normal @ UP)[..., None] * light.sky
        heavens = light.sky * (2.2 - 2 * (rays @ UP).clip(0, 0.5))[..., None]
        colour += np.where(depth[..., None] > 0, albedo * shading, heavens) / 4
        reflectance += albedo * (depth[..., None] > 0) / 4
    depth, normal, shape, _, lit, _ = _look(camera, centres, light, crowd)
    pixels, normal = np.uint8(np.rint(255 * srgb(colour))), np.float32(normal @ camera.rotation.T)
    truth = reflectance, (depth > 0) & ~lit, shape > len(BOXES)
    return View(name, pixels, camera, np.float32(depth), normal, light, *truth)


def srgb(linear):
    linear = np.clip(linear, 0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def _crowd(seed, count):
    """People, each a box of one colour."""
    rng = np.random.default_rng([seed, 11])
    feet = np.stack([rng.uniform(-1.2, 1.2, count), np.full(count, FLOOR), rng.uniform(-1.3, -0.5, count)], axis=1)
    return [(f - (0.12, 0.85, 0.08), f + np.array([0.12, 0, 0.08]), rng.uniform(0.1, 0.9, 3) ** 2) for f in feet]


def _look(camera, pixels, light, crowd, paint=None):
    rays = camera.unproject(pixels, np.ones(pixels.shape[:-1])) - camera.centre
    depth, normal, shape = _trace(np.broadcast_to(camera.centre, rays.shape), rays, crowd)
    points = camera.centre + rays * depth[..., None]
    blocked = _trace(points + 1e-4 * normal, np.broadcast_to(light.direction, rays.shape), crowd)[0] > 0
    albedo = 0.8 * raycast._shade(points, 0 * normal, shape % 4, 0) ** 1.5
    if paint:
        albedo[(shape == 1) & ((np.abs(np.abs(points[..., 0]) - 2.1) > 0.2) | (np.abs(points[..., 1] + 0.5) > 0.2))] = (
            paint
        )
    for index, (*_, colour) in enumerate(crowd):
        albedo[shape == len(BOXES) + 1 + index] = colour
    return depth, normal, shape, albedo, ~blocked & (normal @ light.direction > 0), rays


def _trace(starts, rays, crowd):
    """Distance along each ray (0 for a miss), the normal, and the index among boxes, ball and crowd."""
    with np.errstate(all="ignore"):
        hits = [_box(starts, rays, *box) for box in BOXES] + [_ball(starts, rays)]
        hits += [_box(starts, rays, low, high) for low, high, _ in crowd]
    depths = np.stack([np.where(depth > 0, depth, np.inf) for depth, _ in hits])
    shape = depths.argmin(axis=0)
    normal = np.nan_to_num(np.choose(shape[..., None], [normal for _, normal in hits]))
    return np.nan_to_num(depths.min(axis=0), posinf=0), normal, shape


def _box(starts, rays, low, high):
    a, b = (np.asarray(low) - starts) / rays, (np.asarray(high) - starts) / rays
    near, (x, y, z) = np.minimum(a, b), np.moveaxis(np.maximum(a, b), -1, 0)
    entry = np.maximum(np.maximum(near[..., 0], near[..., 1]), near[..., 2])
    return np.where(entry < np.minimum(np.minimum(x, y), z), entry, np.inf), -np.sign(rays) * (near == entry[..., None])


def _ball(starts, rays):
    centre, radius = BALL
    a, b, c = ((rays**2).sum(-1), (rays * (starts - centre)).sum(-1), ((starts - centre) ** 2).sum(-1) - radius**2)
    depth = (-b - np.sqrt(b * b - a * c)) / a
    return depth, (starts + rays * depth[..., None] - centre) / radius


def psnr(a, b, where):
    """Of colours in 0 to 1."""
    return float(-10 * np.log10(np.mean((a[where] - b[where]) ** 2)))


def linear(coded):
    return np.where(coded > 0.04045, ((coded + 0.055) / 1.055) ** 2.4, coded / 12.92)


def score(scene, truths):
    """A scene fitted to `truths`, or to the same views with passers-by, against what is known of them."""

    def drawn(**options):
        return np.stack([scene.render(v.camera, light=v.name[:-4], **options).colour for v in truths])

    surface, shadow = np.stack([v.depth > 0 for v in truths]), np.stack([v.shadow for v in truths])
    found, true = linear(drawn(component="reflectance")), np.stack([v.reflectance for v in truths])
    scale = (found * true)[surface].sum(axis=0) / (found * found)[surface].sum(axis=0)
    dark = surface & (drawn(component="visibility")[..., 0] < 0.5)
    cosines = [v.light.direction @ scene.light(v.name[:-4]).values[DIRECTION] for v in truths]
    angles = np.degrees(np.arccos(np.clip(cosines, -1, 1)))

    # The first photo's colours under a sun, and from a camera, that no photo had.
    first, height, width = truths[0], *surface.shape[1:]
    sun = daylight(-33, 33).direction
    new = cast(raycast.arc_camera(7, width, height), replace(first.light, direction=sun))
    moved = scene.lighting.with_sun(scene.light(), *scene.lighting.compass.angles(sun))
    return {
        "reflectance_db": psnr(srgb(scale * found), srgb(true), surface),
        "shadow_iou": float((dark & shadow).sum() / (dark | shadow).sum()),
        "sun_mean_degrees": float(angles.mean()),
        "sun_worst_degrees": float(angles.max()),
        "relit_db": psnr(scene.render(new.camera, light=moved).colour, new.pixels / 255, np.s_[:]),
        "photos_db": psnr(drawn(), np.stack([v.pixels for v in truths]) / 255, np.s_[:]),
    }
