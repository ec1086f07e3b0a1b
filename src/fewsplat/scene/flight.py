"""A smooth camera path among a scene's photos, and its video."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.runtime.files import replacing
from fewsplat.runtime.threads import overlap
from fewsplat.scene.motion import Motion

FPS = 30
_SMOOTHING = FPS / 5  # frames


def flight(cameras: Sequence[Camera], distance: float) -> list[Camera]:
    """There and back through the cameras. It turns about points `distance` ahead, so an orbit stays an orbit."""
    width, height = (max(2, side - side % 2) for side in (cameras[0].width, cameras[0].height))
    lens = cameras[0].resized(width, height)
    poses = np.array([[*(c.centre / distance + c.rotation[2]), *c.rotation.ravel()] for c in cameras])
    poses = poses[_chain(poses)]
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(poses, axis=0), axis=1) + 1e-9)])
    frames = int(np.clip(120 * along[-1], 4 * FPS, 20 * FPS))
    phase = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    path = np.stack([np.interp(along[-1] * (1 - np.cos(phase)) / 2, along, line) for line in poses.T], axis=1)
    bell = np.exp(-2 * (np.pi * _SMOOTHING * np.fft.rfftfreq(frames)) ** 2)  # scipy takes longer to import than to fly
    path = np.fft.irfft(np.fft.rfft(path, axis=0) * bell[:, None], frames, axis=0)
    left, _, right = np.linalg.svd(path[:, 3:].reshape(-1, 3, 3))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    turns = left @ right  # the nearest rotations
    rise = min(0.03, 0.15 * along[-1]) * np.sin(phase)  # so that the way back is not the way there
    centres = distance * (path[:, :3] - turns[:, 2] - rise[:, None] * turns[:, 1])
    return [lens.posed(rigid(turn, -turn @ centre)) for turn, centre in zip(turns, centres, strict=True)]


def playing(path: Sequence[Camera], motion: Motion) -> list[tuple[Camera, float]]:
    """Cameras and times, at life's speed. The path or the clip, whichever is shorter, repeats."""
    times = np.arange(motion.frames.start, motion.frames[-1] + 1e-3, motion.fps / FPS).clip(max=motion.frames[-1])
    count = -(-len(path) // len(times)) * len(times)
    return [(path[i % len(path)], float(times[i % len(times)])) for i in range(count)]


def _chain(points: Array) -> Array:
    """The shortest of the given order and of the walks that always go to the nearest point left."""
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    starts, barred = np.arange(len(points)), np.zeros_like(apart)
    stops = [starts]
    for _ in starts[1:]:
        barred[starts, stops[-1]] = np.inf
        stops.append((apart[stops[-1]] + barred).argmin(axis=1))
    return min([starts, *np.transpose(stops)], key=lambda walk: apart[walk[:-1], walk[1:]].sum())


def write_video(path: Path, frames: Iterable[Array]) -> None:
    """An H.264 file of (H, W, 3) uint8 frames. An odd side loses its last line."""
    import av

    with replacing(path) as draft, av.open(str(draft), "w") as file:
        stream = file.add_stream("h264", FPS, {"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace = "yuv420p", 6  # BT.601, as the conversion uses

        def encode(pixels: Array) -> None:
            pixels = np.ascontiguousarray(pixels[: len(pixels) & ~1, : pixels.shape[1] & ~1])
            if not codec.is_open:
                codec.height, codec.width = pixels.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))

        overlap(encode, frames)
        file.mux(stream.encode())
