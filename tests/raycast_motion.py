"""The ray caster's scene with a ball that flies through it, and recordings of that on disk."""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import raycast
from PIL import Image

RADIUS = 0.3
ANGLES = {"cam0": -9.0, "cam1": -3.0, "cam2": 1.0, "cam3": 9.0}
"""Each camera's place on the arc. cam2 is the one to hold out."""
TRAINED = ("cam0", "cam1", "cam3")


def centre(time):
    """The ball's, at a time in frames. Its path never repeats."""
    return np.array(
        [0.75 * np.sin(0.11 * time - 0.9), -0.15 + 0.3 * np.sin(0.29 * time), -1.2 + 0.2 * np.sin(0.07 * time)]
    )


@cache
def still(name, width=160):
    return raycast.cast(raycast.arc_camera(ANGLES[name], width, 3 * width // 4), name=name)


def frame(name, time, width=160):
    """What a camera sees at a time in frames. The ball is in front of everything."""
    view, middle = still(name, width), centre(time)
    camera, pixels, depth = view.camera, view.pixels.astype(float), view.depth.copy()
    place, distance = camera.project(middle)
    near = np.linalg.norm(camera.pixel_centres() - place, axis=-1) < 1.2 * RADIUS * camera.fx / distance + 2
    colours = []
    for offset in (0.25, 0.25), (-0.25, 0.25), (0.25, -0.25), (-0.25, -0.25), (0, 0):
        rays = camera.unproject(camera.pixel_centres()[near] + offset, np.ones(near.sum())) - camera.centre
        with np.errstate(invalid="ignore"):
            hit, normal = map(np.nan_to_num, raycast._sphere(camera.centre, rays, middle, RADIUS))
        shade = raycast._shade(2 * RADIUS * normal, normal, np.zeros(len(hit), int), 0)
        colours.append(np.where(hit[:, None] > 0, 255 * shade * (1.1, 0.7, 0.4), pixels[near]))
    pixels[near], depth[near] = np.mean(colours[:4], axis=0), np.where(hit > 0, hit, depth[near])
    return replace(view, pixels=np.rint(pixels.clip(0, 255)).astype(np.uint8), depth=depth)


def write_video(path, pictures, fps=30, sound=None):
    """Nearly lossless. `sound` is mono float32 at 16 kHz."""
    import av  # GPU machines may lack it

    with av.open(str(path), "w") as file:
        stream = file.add_stream("h264", fps, {"crf": "8", "preset": "ultrafast"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *pictures[0].shape[:2], "yuv444p"
        if sound is not None:
            audio = file.add_stream("aac", 16000, layout="mono")
            samples = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
            samples.sample_rate, samples.pts, samples.time_base = 16000, 0, Fraction(1, 16000)
            file.mux(audio.encode(samples) + audio.encode())
        for pixels in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())


def write(folder, frames=12, width=160, video=False, times=None, names=tuple(ANGLES)):
    """Frames or a video for each camera, and a COLMAP model. `times` gives some cameras their own."""
    folder = Path(folder)
    stills = [replace(still(name, width), name=f"{name}.png") for name in names]
    raycast.write(folder, stills)
    for name in names:
        (folder / "images" / f"{name}.png").unlink()
        own = (times or {}).get(name, range(frames))
        pictures = (frame(name, time, width).pixels for time in own)
        if video:
            write_video(folder / f"{name}.mp4", list(pictures), round(30 / (own[1] - own[0])))
        else:
            (folder / name).mkdir()
            for number, pixels in enumerate(pictures, 1):
                Image.fromarray(pixels).save(folder / name / f"{number}.png", compress_level=1)
    (folder / "images").rmdir()
    return folder
