"""Procedural training pictures: a random layout, painted, lit and photographed."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from fewsplat.depth.completion.learn.layouts import BALL, CYLINDER, Layout
from fewsplat.depth.completion.learn.tracing import FAR, Shapes, trace
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, look_at

_TEXTURES, _TEXELS = 96, 128
_DOWN, _ONES = np.array([0.0, -1, 0]), np.ones(3, np.float32)


def scene(arrange: Callable[[np.random.Generator], Layout], seed: int, width: int, height: int) -> tuple[Array, Array]:
    """A photo and its depth in metres, 0 in the sky. `width` is a multiple of 16."""
    rng = np.random.default_rng([seed, 7])
    while True:
        layout = arrange(rng)
        rows = np.array(layout.shapes)
        shapes = Shapes(rows[:, 0].astype(np.int32), rows[:, 2:5], rows[:, 5:8], _axes(rows[:, 8], rows[:, 9]))
        camera = _camera(layout, width, height)
        depth, index = trace(shapes, camera)
        busy = (np.abs(np.diff(np.log(depth))) > 0.08).mean() > rng.uniform(0, 0.025)  # bare walls teach little
        if busy and depth.min() > 0.3 and np.median(depth) > 0.9 and (depth < 80).mean() > 0.4:
            break
    points = camera.unproject(camera.pixel_centres(), depth).astype(np.float32)
    normal, texel = _surface(shapes, index, points)
    light = _light(layout, shapes, camera, points, normal, depth)
    radiance = _paint(layout, rows[:, 1].astype(int)[index], texel) * light
    radiance[depth == FAR] = rng.uniform(1, 3) * np.array([rng.uniform(0.5, 1), 0.9, 1])
    return _photograph(rng, radiance), np.where(depth < 80, depth, np.float32(0))


def noise(rng: np.random.Generator, shape: tuple[int, ...], cells: float) -> Array:
    """A smooth field of about unit spread, with so many bumps along its width."""
    coarse = rng.standard_normal((int(cells * shape[0] / shape[1]) + 2, int(cells) + 2), np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _axes(yaw: Array, tilt: Array) -> Array:
    c, s, a, b = np.cos(yaw), np.sin(yaw), np.cos(tilt), np.sin(tilt)
    return np.array([[c, 0 * c, -s], [b * s, a, b * c], [a * s, -b, a * c]]).transpose(2, 0, 1)


def _camera(layout: Layout, width: int, height: int) -> Camera:
    eye, focal = np.array(layout.eye), width * layout.between(0.7, 1.5) * layout.zoom
    forward = _axes(np.array([layout.yaw]), np.array([layout.pitch]))[0, 2]
    pose = look_at(eye, eye + forward, _DOWN + layout.rng.normal(0, 0.05, 3))
    return Camera(width, height, focal, focal, width / 2, height / 2, pose)


def _surface(shapes: Shapes, index: Array, points: Array) -> tuple[Array, Array]:
    """Each pixel's normal in the world, and its place (H, W, 2) on the face that it shows, in metres."""
    centres, halves, axes = (np.float32(each).take(index, axis=0) for each in shapes[1:])
    local, kinds = np.einsum("hwij,hwj->hwi", axes, points - centres), shapes.kinds[index, None]
    face = (np.abs(local) - halves).argmax(-1)
    flat = np.eye(3, dtype=np.float32).take(face, axis=0) * local
    curved = (kinds == BALL) | (kinds == CYLINDER) & (face[..., None] != 1)
    normal = np.where(curved, local / halves**2 * ((kinds == BALL) | (np.arange(3) != 1)), flat)
    normal = np.einsum("hwi,hwij->hwj", normal / np.sqrt(normal**2 @ _ONES + 1e-12)[..., None], axes)
    x, y, z = np.moveaxis(local, -1, 0)
    return normal, np.stack([np.where(face == 0, z, x), np.where(face == 1, z, y)], axis=-1)


@cache
def _textures() -> Array:
    """Log reflectance, a texture below another: clouds, stripes, tiles and scattered patches."""
    rng, shape, made = np.random.default_rng(0), (_TEXELS, _TEXELS), []
    ramp = np.arange(_TEXELS, dtype=np.float32)
    for number in range(_TEXTURES):
        clouds = np.sum([noise(rng, shape, cells) * rng.uniform(0.1, 0.6) for cells in (3, 8, 20, 50)], 0)
        texture = np.zeros((*shape, 3), np.float32) + (clouds * (1 if number % 4 == 0 else 0.2))[..., None]
        if number % 4 == 1:
            texture += np.repeat(rng.normal(size=32), 4)[:, None, None] * 0.7
        elif number % 4 == 2:
            across, down = (ramp % rng.choice([8, 16, 32]) < rng.integers(1, 6) for _ in range(2))
            texture += (across | down[:, None])[..., None] * rng.choice([-1.5, 1.5])
        elif number % 4 == 3:
            for radius in np.sort(2 + 30 * rng.random(rng.integers(10, 150)) ** 4)[::-1]:
                corners = (rng.uniform(0, _TEXELS, 2) + rng.normal(0, radius, (4, 2))).astype(np.int32)
                cv2.fillPoly(texture, [corners], (rng.normal() + rng.normal(0, 0.5, 3)).tolist())
        made.append(texture.swapaxes(0, 1) if rng.random() < 0.5 else texture)
    return np.concatenate(made)


def _paint(layout: Layout, material: Array, texel: Array) -> Array:
    rng, count = layout.rng, layout.materials
    # Few hues in one scene, so that neighbouring objects often look alike, as real ones do.
    hues = rng.normal(0, 1, (6, 3)) * rng.random((6, 1)) ** 2 * rng.uniform(0.2, 1.2)
    base = hues[rng.integers(6, size=count)] + rng.normal(0, 0.06, (count, 3)) - 3 * rng.random((count, 1)) ** 1.5
    strength = np.where(rng.random(count) < 0.5, 0.06, rng.uniform(0.1, 1, count))
    density = np.exp(rng.uniform(np.log(25), np.log(250), count)) / (7 if layout.outdoors else 1)
    rows = np.column_stack([base, strength, density, rng.integers(_TEXTURES, size=count) * _TEXELS])
    each = rows.astype(np.float32).take(material, axis=0)
    place = texel * each[..., 4:5]
    place -= np.floor(place / (_TEXELS - 1)) * (_TEXELS - 1)
    pattern = cv2.remap(_textures(), place[..., 0], place[..., 1] + each[..., 5], cv2.INTER_LINEAR)
    return np.exp(each[..., :3] + each[..., 3:4] * pattern)


def _light(layout: Layout, shapes: Shapes, camera: Camera, points: Array, normal: Array, depth: Array) -> Array:
    """A lamp or the sun with its shadows, and ambient light that is dimmer in recesses."""
    rng = layout.rng
    middle = camera.unproject(np.array([camera.cx, 1.2 * camera.cy]), np.median(depth[depth < 80]))
    lamp = (middle + 3 * camera.centre) / 4 + rng.normal(0, 0.5, 3)
    lamp[1], focal = rng.uniform(1.2, 2.25), 60
    if layout.outdoors:
        lamp, focal = middle + rng.normal(0, 50, 3) * (1, 0, 1) + (0, 90, 0), 450
    lit_from = Camera(192, 192, focal, focal, 96, 96, look_at(lamp, middle, _DOWN))
    spot, away = lit_from.project(points + normal * (0.3 if layout.outdoors else 0.06))
    nearest = cv2.remap(trace(shapes, lit_from)[0], (spot - 0.5).astype("f4"), None, cv2.INTER_NEAREST, borderValue=FAR)
    lit = cv2.GaussianBlur(
        (away < nearest * (1.003 if layout.outdoors else 1.03)).astype("f4"), (0, 0), rng.uniform(0.5, 3)
    )
    towards = np.float32(lamp) - points
    squared = towards**2 @ _ONES
    direct = (
        lit
        * np.maximum((towards * normal) @ _ONES, 0)
        / np.sqrt(squared)
        * np.minimum(squared.min() / squared * 3, 1) ** 0.6
    )
    inverse = 1 / np.minimum(depth, 80)
    recess = np.clip((cv2.GaussianBlur(inverse, (0, 0), 4) / inverse - 1) * rng.uniform(0, 6), 0, 0.6)
    ambient = np.exp(normal @ np.float32(rng.normal((0, 0.2, 0), 0.25)) - recess + 0.2 * noise(rng, depth.shape, 5))
    return ambient[..., None] + (direct * rng.uniform(0, 4))[..., None] * np.float32(np.exp(rng.normal(0, 0.1, 3)))


def _photograph(rng: np.random.Generator, radiance: Array) -> Array:
    exposed = radiance * float(rng.uniform(0.15, 1.3) / np.quantile(radiance[::4, ::4], 0.9))
    encoded = np.minimum(cv2.GaussianBlur(exposed, (0, 0), rng.uniform(0.4, 0.8)), 1) ** rng.uniform(0.45, 0.75)
    grain = rng.standard_normal(encoded.shape, np.float32) * rng.uniform(0, 2.5)
    return np.clip(255 * encoded + grain, 0, 255).astype(np.uint8)
