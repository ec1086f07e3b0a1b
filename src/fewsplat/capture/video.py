"""A video as photos. It is decoded twice, to choose frames and to read them, and is never held whole."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fewsplat.capture import hdr, keyframes
from fewsplat.capture.calibrate import DETAIL_SIZE
from fewsplat.capture.decode import fitted, guessed_camera
from fewsplat.capture.photo import Photo, Source
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track

log = logging.getLogger(__name__)

MAX_FRAMES = 36_000
_THUMBNAIL = 480


def frame_name(index: int) -> str:
    return f"frame_{index:05d}.png"


def frame_index(name: str, path: Path) -> int:
    if not (match := re.fullmatch(r"frame_(\d+)(\.png)?", name)):
        raise InputError(f"{name} is not a frame of {path}; frames are named like frame_00012, counting from 0")
    return int(match[1])


def choose_frames(path: Path) -> list[int]:
    """The indices of sharp frames that span the clip."""
    count = len(frame_times(path))

    def thumbnails() -> Iterator[tuple[float, Array]]:
        size = None
        for index, frame in enumerate(track(_frames(path), "Choosing frames", count)):
            size = size or fitted((frame.width, frame.height), _THUMBNAIL)
            small = frame.reformat(*size, "gray", interpolation="AREA").to_ndarray()
            yield index if frame.time is None else frame.time, np.ascontiguousarray(small)

    chosen = keyframes.choose(thumbnails())
    if len(chosen) < count:
        log.warning("Using %d of the %d frames of %s", len(chosen), count, path)
    return chosen


def read_frames(path: Path, names: list[str], cap: int, detail: bool = True) -> Iterator[Photo]:
    """The named frames, upright and in sRGB, in order of time. `detail` is kept for matching."""
    wanted = {frame_index(name, path): name for name in names}
    with opened(path) as stream:
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
    index = -1
    for index, frame in enumerate(_frames(path)):
        if index in wanted:
            yield _photo(frame, wanted.pop(index), cap, pixel_aspect, detail)
        if not wanted:
            return
    raise InputError(f"{path} has no {wanted[min(wanted)]}; its last frame is {frame_name(index)}")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The video stream. A decoder's failure inside the block becomes an InputError."""
    import av

    try:
        # A file object and a list of containers keep FFmpeg from following an address or a playlist.
        options = {"format_whitelist": "mov,matroska,avi,mpegts"}
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
        ):
            streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            if not streams:
                raise InputError(f"{path} has no picture, only sound or data; give a video")
            yield streams[0]
    except (av.FFmpegError, OSError) as error:
        raise _damaged(path, error.strerror) from error


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} cannot be read as a video ({cause}); copy or export it again")


def frame_times(path: Path) -> Array:
    """Each frame's time in seconds, found without decoding, so that a long or cut clip is refused at once."""
    with opened(path) as stream:
        stamps, end, container = [], 0.0, stream.container
        for packet in container.demux():
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and packet.size:
                stamps += [] if packet.is_discard else [packet.pts]
                if packet.is_corrupt:
                    raise _damaged(path, "it is cut short or damaged")
            if len(stamps) > MAX_FRAMES:
                raise InputError(f"{path} has over {MAX_FRAMES} frames, which is the limit; trim it")
        stated = (container.duration or 0) / 1e6
        if not stamps or 0 < end < 0.9 * stated - 0.1:
            raise _damaged(path, f"it ends after {end:.1f} of {stated:.1f} s")
        if None in stamps:
            return np.arange(len(stamps)) / float(stream.average_rate or 30)
        return np.sort(stamps) * float(stream.time_base)


def _frames(path: Path) -> Iterator[Any]:
    with opened(path) as stream:
        stream.thread_type = "AUTO"
        frame = None
        for frame in stream.container.decode(stream):
            yield frame
        if frame is None:
            raise _damaged(path, "no frame decodes")


def _photo(frame: Any, name: str, cap: int, pixel_aspect: float, detail: bool) -> Photo:
    from av.video.reformatter import Interpolation

    is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG)
    # FFmpeg's default conversion is a level too dark, and repeats colour samples where it should interpolate.
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    width, height = fitted((frame.width, frame.height), frame.width + frame.height if detail else 2 * cap)
    full = frame.to_ndarray(width=width, height=height, format="rgb48le" if is_hdr else "rgb24", interpolation=exact)
    size = round(frame.width * pixel_aspect), frame.height
    quarter_turns = round(frame.rotation / 90)

    def upright(values: Array, cap: int) -> Array:
        small = cv2.resize(values, fitted(size, cap), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(np.rot90(small, quarter_turns))

    pixels, grey = (upright(full, cap), upright(cv2.cvtColor(full, cv2.COLOR_RGB2GRAY), DETAIL_SIZE if detail else cap))
    if is_hdr:
        pixels = hdr.tone_map(pixels.astype(np.float32) / 65535, frame.color_trc)
        greys = np.linspace(0, 1, 4096, dtype=np.float32)[:, None].repeat(3, axis=1)
        grey = hdr.tone_map(greys, frame.color_trc)[:, 1][grey >> 4]
    shown = size[::-1] if quarter_turns % 2 else size
    camera = guessed_camera(shown).resized(pixels.shape[1], pixels.shape[0])
    return Photo(
        name, pixels, camera, source=Source(shown, grey=grey if detail else None), device=("video", *sorted(size))
    )
