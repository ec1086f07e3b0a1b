"""A small ray caster: textured views of a still scene, with exact cameras, depth and normals.

The world's y axis points down. A wall stands behind a box and a sphere, which rest on a floor.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from fewsplat.capture.photo import Capture, Photo
from fewsplat.geometry.camera import Camera, look_at

FLOOR = 1.0
OCTAVES = ((1.1, 0.30), (2.6, 0.32), (5.5, 0.40), (11.0, 0.36))  # (cells per world unit, amplitude)


@dataclass(frozen=True, eq=False)
class View:
    name: str
    pixels: np.ndarray  # (H, W, 3) uint8
    camera: Camera
    depth: np.ndarray  # (H, W) float32 z at pixel centres
    normal: np.ndarray  # (H, W, 3) float32, in camera axes, facing the camera


def views(count=4, width=200, height=150, seed=0, step=8.0):
    """Views named 0.png, 1.png, ... on an arc, `step` degrees apart. The arrays are shared and read-only."""
    return list(_views(count, width, height, seed, step))


@cache
def _views(count, width, height, seed, step):
    cameras = (arc_camera((i - (count - 1) / 2) * step, width, height) for i in range(count))
    return tuple(cast(camera, seed, f"{i}.png") for i, camera in enumerate(cameras))


def arc_camera(degrees, width=200, height=150):
    """The camera at an angle along the arc; 0 faces the wall, 4 units from the middle of the scene."""
    angle = np.radians(degrees)
    eye = np.array([4 * np.sin(angle), -0.6 + 0.15 * np.sin(14 * angle + 0.5), -4 * np.cos(angle)])
    pose = look_at(eye, np.array([0.1 * np.sin(9 * angle), 0.2, 0]), np.array([0.0, 1, 0]))
    focal = 1.05 * max(width, height)
    return Camera(width, height, focal, focal, 0.507 * width, 0.494 * height, pose)


def cast(camera, seed=0, name="view.png"):
    """What `camera` sees of scene `seed`, antialiased. Depth is 0 where a ray hits nothing."""
    centres = camera.pixel_centres()
    colour = np.zeros((camera.height, camera.width, 3))
    for offset in ((-0.375, -0.125), (0.125, -0.375), (0.375, 0.125), (-0.125, 0.375)):
        colour += _shade(*_trace(camera, centres + offset, seed)[1:], seed) / 4
    depth, _, normal, _ = _trace(camera, centres, seed)
    arrays = np.uint8(np.rint(255 * colour)), np.float32(depth), np.float32(normal @ camera.rotation.T)
    for array in arrays:
        array.flags.writeable = False
    return View(name, arrays[0], camera, *arrays[1:])


def capture(views):
    """The views as a posed capture."""
    return Capture(tuple(Photo(view.name, view.pixels.copy(), view.camera) for view in views), posed=True)


def write(folder, views, cameras=True):
    """Write `images/` and, with `cameras`, a COLMAP text model in `sparse/0`. Returns `folder`."""
    folder = Path(folder)
    for view in views:
        (folder / "images" / view.name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(view.pixels).save(folder / "images" / view.name, quality=98, subsampling=0)
    if cameras:
        from scipy.spatial.transform import Rotation

        lenses, images = [], []
        for number, view in enumerate(views, 1):
            c = view.camera
            pose = [*Rotation.from_matrix(c.rotation).as_quat()[[3, 0, 1, 2]], *c.translation]
            lenses.append(f"{number} PINHOLE {c.width} {c.height} {c.fx} {c.fy} {c.cx} {c.cy}\n")
            images.append(f"{number} {' '.join(map(str, pose))} {number} {view.name}\n\n")
        (folder / "sparse/0").mkdir(parents=True, exist_ok=True)
        for name, lines in ("cameras", lenses), ("images", images), ("points3D", []):
            (folder / f"sparse/0/{name}.txt").write_text("".join(lines), encoding="utf-8")
    return folder


def _trace(camera, pixels, seed):
    """Depth, world point, world normal and the index of the shape that each ray meets first."""
    eye = camera.centre
    rays = camera.unproject(pixels, np.ones(pixels.shape[:-1])) - eye  # one unit of depth long
    shift = np.random.default_rng(seed).uniform(-0.35, 0.35, (3, 3)) * (seed != 0) * (1, 0, 1)
    with np.errstate(all="ignore"):
        hits = [
            _plane(eye, rays, np.array([0, 0, 1.8]) + shift[0], np.array([0.12, 0, -1]) / np.hypot(0.12, 1)),
            _plane(eye, rays, np.array([0, FLOOR, 0]), np.array([0.0, -1, 0])),
            _box(eye, rays, np.array([-0.7, FLOOR - 0.6, 0.3]) + shift[1], np.array([0.42, 0.6, 0.35])),
            _sphere(eye, rays, np.array([0.65, FLOOR - 0.48, -0.3]) + shift[2], 0.48),
        ]
    depths = np.stack([np.where(depth > 1e-6, depth, np.inf) for depth, _ in hits])
    shape = depths.argmin(axis=0)
    depth = np.nan_to_num(depths.min(axis=0), posinf=0)
    normal = np.choose(shape[..., None], [normal for _, normal in hits])
    normal = np.where((normal * rays).sum(-1, keepdims=True) > 0, -normal, normal)
    return depth, eye + rays * depth[..., None], np.nan_to_num(normal), shape


def _plane(eye, rays, point, normal):
    return (point - eye) @ normal / (rays @ normal), np.broadcast_to(normal, rays.shape)


def _sphere(eye, rays, centre, radius):
    a, b, c = (rays**2).sum(-1), rays @ (eye - centre), ((eye - centre) ** 2).sum() - radius**2
    depth = (-b - np.sqrt(b * b - a * c)) / a
    return depth, (eye + rays * depth[..., None] - centre) / radius


def _box(eye, rays, centre, half):
    axes = np.array([[np.cos(0.6), 0, np.sin(0.6)], [0, 1, 0], [-np.sin(0.6), 0, np.cos(0.6)]])
    start, along = axes @ (eye - centre), rays @ axes.T
    near, far = (-np.sign(along) * half - start) / along, (np.sign(along) * half - start) / along
    return np.where(near.max(-1) < far.min(-1), near.max(-1), np.inf), axes[near.argmax(-1)]


@cache
def _texture(seed):
    """Each shape's tint, and each octave's random colours and orientation."""
    rng = np.random.default_rng([seed, 1])
    grey, colours = (rng.standard_normal((len(OCTAVES), 64**3, c), np.float32) for c in (1, 3))
    turns = np.linalg.qr(rng.normal(size=(len(OCTAVES), 3, 3)))[0]
    return rng.uniform(-0.3, 0.3, (4, 3)), grey + 0.6 * colours, turns


def _shade(points, normal, shape, seed):
    """Solid noise, so that a point has one colour from every side."""
    tints, lattices, turns = _texture(seed)
    value = tints[shape]
    for (frequency, amplitude), lattice, turn in zip(OCTAVES, lattices, turns, strict=True):
        value += amplitude * _noise(lattice, points @ turn * frequency)
    return (0.5 + 0.45 * np.tanh(1.2 * value)) * (0.9 - 0.1 * normal[..., 1:2])


def _noise(lattice, points):
    cell = np.floor(points)
    t = np.float32(points - cell)
    t = t * t * (3 - 2 * t)
    cell, total = cell.astype(np.int64), 0
    sides = [[((cell[..., a] + s) % 64 * 64**a, t[..., a] if s else 1 - t[..., a]) for s in (0, 1)] for a in range(3)]
    for i, u in sides[0]:
        for j, v in sides[1]:
            for k, w in sides[2]:
                total = total + lattice.take(i + j + k, axis=0) * (u * v * w)[..., None]
    return total
