"""The second course of training: scenes with the faults of real photos and sensors, and drives with a scanner."""

import cv2
import numpy as np

from fewsplat.capture.sensor_lidar import without_hidden
from fewsplat.depth.completion.learn import layouts, sensors
from fewsplat.depth.completion.learn.examples import Sample, Scenes, recent
from fewsplat.depth.completion.learn.scenes import noise
from fewsplat.geometry.arrays import Array

_SCANS, _DRIVES = 0.14, 0.16  # shares of the examples


def hard(seed: int) -> Scenes:
    rooms = recent(seed, layouts.indoors, 11)
    drives, close_drives = recent(seed, layouts.drive, 40), recent(seed, layouts.close_drive, 40)

    def draw(rng: np.random.Generator, number: int) -> Sample:
        kind, sparse = rng.random(), None
        if kind < _SCANS:
            pixels, depth = close_drives(rng, number)
            sparse = _scan(rng, depth)
            depth = sensors.register_badly(rng, depth)
        elif kind < _SCANS + _DRIVES:
            pixels, depth = drives(rng, number)
            depth = _from_beside(rng, depth, rng.uniform(10, 60)) if rng.random() < 0.6 else depth
            depth = sensors.register_badly(rng, depth)
        else:
            pixels, depth = _reshaped(rng, *rooms(rng, number), rooms(rng, number)[0])
            depth = sensors.register_badly(rng, _with_bad_edges(rng, depth))
        return Sample(_rephotographed(rng, pixels, rooms(rng, number)[0]), depth, sparse)

    return draw


def _reshaped(rng: np.random.Generator, pixels: Array, depth: Array, other: Array) -> tuple[Array, Array]:
    """With what boxes and balls lack: things of any outline, bent edges, and a flatter or deeper relief."""
    q = np.median(depth) / np.where(depth > 0, depth, depth.max())
    if rng.random() < 0.3:
        field = noise(rng, q.shape, rng.uniform(2, 5)) + rng.uniform(0, 0.6) * noise(rng, q.shape, rng.uniform(8, 40))
        near = rng.uniform(1, 1.8) + 0.05 * field + 0.06 * noise(rng, q.shape, 4)
        inside = (field > rng.uniform(0.7, 1.4)) & (near > q)
        cover = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 0.6)
        paint = cv2.addWeighted(other, (vivid := rng.uniform(0.2, 1)), other, 0, (1 - vivid) * rng.uniform(0, 200))
        pixels, q = cv2.blendLinear(paint, pixels, cover, 1 - cover), np.where(inside, near, q)
    if rng.random() < 0.3:
        place: Array = np.indices(q.shape, np.float32)
        y, x = (each + rng.uniform(0, 2) * noise(rng, q.shape, rng.uniform(3, 14)) for each in place)
        pixels = cv2.remap(pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        q = cv2.remap(q, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.5:  # a shift of inverse depth keeps planes flat
        q = q + (rng.uniform(0, 1.5) if rng.random() < 0.6 else -rng.uniform(0, 0.6) * float(q.min()))
    return pixels, (2 / q).astype(np.float32)


def _with_bad_edges(rng: np.random.Generator, depth: Array) -> Array:
    """At a step, a depth camera gives nothing, a blend of both sides, or too much of the nearer one."""
    fault, near = rng.random(), np.ones((rng.integers(2, 4),) * 2, np.uint8)
    if fault < 0.25:
        return depth * (cv2.dilate(depth, near) < 1.1 * cv2.erode(depth, near))
    if fault < 0.37:
        return cv2.GaussianBlur(depth, (0, 0), rng.uniform(0.5, 1.2))
    return cv2.erode(depth, near) if fault < 0.47 else depth


def _from_beside(rng: np.random.Generator, depth: Array, parallax: float) -> Array:
    """With some of what lies behind edges, glass and leaves. `parallax` is the scanner's, in pixels at 1 m."""
    q, angle = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0), rng.uniform(0, np.pi)
    seen, reached = depth, rng.random(depth.shape, np.float32) < 0.45
    for step in (14, 9, 6, 4, 2, 1):
        shift = np.array([[1, 0, round(step * np.cos(angle))], [0, 1, round(step * np.sin(angle))]], np.float32)
        behind = cv2.warpAffine(depth, shift, depth.shape[::-1], flags=cv2.INTER_NEAREST)
        seen = np.where(reached & (behind > 1.15 * depth) & (parallax * (q * behind - 1) > step * behind), behind, seen)
    porous = (noise(rng, depth.shape, 10) > rng.uniform(0.8, 2.5)) & (rng.random(depth.shape, np.float32) < 0.25)
    behind = cv2.dilate(depth, np.ones((5, 15), np.uint8))
    return np.where(porous & (depth > 0) & (behind > 1.4 * depth), behind, seen)


def _scan(rng: np.random.Generator, depth: Array) -> Array | None:
    """A spinning scanner's 64, 32 or 16 lines, as they fall on a photo of twice the grid's size."""
    slip = round(rng.normal(0, 0.8)), round(rng.normal(0, 2))  # the car moves while the scanner turns
    seen = np.roll(_from_beside(rng, depth, rng.uniform(30, 130)), slip, (0, 1))
    if rng.random() < 0.25:  # a wire fence, which the camera sees through
        wire = (noise(rng, depth.shape, 2) > 0) & (rng.random(depth.shape) < rng.uniform(0.1, 0.55))
        seen = np.where(wire, np.minimum(seen, rng.uniform(8, 25)), seen)
    sparse = sensors.grid(
        seen, rng.uniform(1.5, 3), rng.uniform(3.5, 6) * rng.choice((1, 1, 1, 2, 4)), rng.normal(0, 5)
    )
    sparse *= (rng.random(depth.shape) < 0.9) & (noise(rng, depth.shape, 14) < rng.uniform(1, 2.5))
    sparse[: int(len(depth) * rng.uniform(0, 0.2))] = 0
    sparse = without_hidden(sparse, 3) if rng.random() < 0.4 else sparse
    return sparse if sparse.any() else None


def _rephotographed(rng: np.random.Generator, pixels: Array, other: Array) -> Array:
    """With edges that mean nothing (reflections of `other`), and another camera's colour and sharpness."""
    if rng.random() < 0.25:
        share = np.clip(rng.uniform(0.1, 0.3) * noise(rng, pixels.shape[:2], 4), 0, 0.5)
        pixels = cv2.blendLinear(other, pixels, share, 1 - share)
    if rng.random() < 0.4:  # leaves, print and dappled light, on the surfaces of one tone
        tone = np.abs(pixels[..., 1] - np.float32(rng.choice(pixels[..., 1].ravel()))) < rng.uniform(10, 40)
        dapple = np.exp(rng.uniform(0.1, 0.5) * tone * noise(rng, tone.shape, rng.uniform(40, 150)))
        pixels = np.minimum(pixels * dapple[..., None], 255).astype(np.uint8)
    grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    vivid = 0 if rng.random() < 0.08 else rng.uniform(0.5, 1.5)
    pixels = cv2.addWeighted(pixels, vivid, grey, 1 - vivid, 0)
    sharp = rng.uniform(0.5, 1.7)
    return cv2.addWeighted(pixels, sharp, cv2.GaussianBlur(pixels, (0, 0), 1), 1 - sharp, 0)
