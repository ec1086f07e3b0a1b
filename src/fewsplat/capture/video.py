"""A video as photos. It is never held whole, and what lies far from the wanted frames is not decoded."""

import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, starmap
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np

from fewsplat.capture import hdr, keyframes
from fewsplat.capture.calibrate import DETAIL_SIZE
from fewsplat.capture.decode import fitted, guessed_camera
from fewsplat.capture.photo import Photo, Source
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.kept import kept
from fewsplat.runtime.progress import track

log = logging.getLogger(__name__)

MAX_FRAMES = 36_000
STRETCH = 120  # frames that are measured between two saves
_THUMBNAIL = 480
_FAR = 32  # frames. No codec reorders this many, and skipping fewer gains nothing
_CHECKED = 4  # frames whose times must be in step with their count before any is skipped


def frame_name(index: int) -> str:
    return f"frame_{index:05d}.png"


def frame_index(name: str, path: Path) -> int:
    if not (match := re.fullmatch(r"frame_(\d+)(\.png)?", name)):
        raise InputError(f"{name} is not a frame of {path}; frames are named like frame_00012, counting from 0")
    return int(match[1])


def choose_frames(path: Path) -> list[int]:
    """The indices of sharp frames that span the clip."""
    count, trail = len(frame_times(path)), keyframes.Trail()
    with opened(path) as stream:
        size = fitted((stream.codec_context.width, stream.codec_context.height), _THUMBNAIL)

    def thumbnail(index: int, frame: Any) -> tuple[float, Array]:
        small = frame.reformat(*size, "gray", interpolation="AREA").to_ndarray()
        return index if frame.time is None else frame.time, np.ascontiguousarray(small)

    def measured(stretches: Sequence[range]) -> Iterator[tuple[Array, keyframes.Trail]]:
        frames = _frames(path, [index for stretch in stretches for index in stretch])
        for stretch in stretches:  # each goes on from the `trail` of the one before, whether that was kept or not
            yield keyframes.measure(starmap(thumbnail, islice(frames, len(stretch))), trail)

    rows, stretches = [], [range(count)[first : first + STRETCH] for first in range(0, count, STRETCH)]
    for result in track(kept(measured, stretches, keyframes.Trail), "Choosing frames", len(stretches)):
        more, trail = result
        rows.append(more)
    chosen = keyframes.choose(np.concatenate(rows))
    if len(chosen) < count:
        log.warning("Using %d of the %d frames of %s", len(chosen), count, path)
    return chosen


def read_frames(path: Path, names: Sequence[str], cap: int, detail: bool = True) -> Iterator[Photo]:
    """The named frames, upright and in sRGB, in order of time. `detail` is kept for matching."""
    wanted = {frame_index(name, path): name for name in names}
    with opened(path) as stream:
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
    for index, frame in _frames(path, sorted(wanted)):
        yield _photo(frame, wanted.pop(index), cap, pixel_aspect, detail)
    if wanted:
        last = len(frame_times(path)) - 1
        raise InputError(f"{path} has no {wanted[min(wanted)]}; its last frame is {frame_name(last)}")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The video stream. A decoder's failure inside the block becomes an InputError."""
    import av

    try:
        # A file object and a list of containers keep FFmpeg from following an address or a playlist.
        options = {"format_whitelist": "mov,matroska,avi,mpegts"}
        # Version 18 stops at a title that is not UTF-8. Later ones lack the option.
        lenient: Any = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=options, **lenient) as container,
        ):
            streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
            if not streams:
                raise InputError(f"{path} has no picture, only sound or data; give a video")
            if streams[0].codec_context is None:
                raise InputError(f"{path} has a codec that FFmpeg cannot decode; export it as H.264 or HEVC")
            yield streams[0]
    except (av.FFmpegError, OSError) as error:
        raise _damaged(path, error.strerror) from error


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} cannot be read as a video ({cause}); copy or export it again")


def frame_times(path: Path) -> Array:
    """Each frame's time in seconds, found by decoding only one, so that a long or cut clip is refused at once."""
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
        times = np.sort(stamps) * float(stream.time_base)
    return times[times > start(path) - 1e-6]


def start(path: Path) -> float:
    """The time of the first frame that decodes. A clip that was cut between keyframes has packets before it."""
    return float(next(_frames(path, [0]))[1].time or 0)


def _frames(path: Path, indices: Sequence[int], skipping: bool = True) -> Iterator[tuple[int, Any]]:
    """The frames at ascending `indices`, as far as the clip has them.

    Packets are read in order, since a seek is exact in only some containers. Those before the keyframe that leads to
    the next wanted frame are skipped, and from there a frame is known by its time.
    """
    skipping &= np.diff(indices, prepend=0).max(initial=0) > _FAR
    places, entries = _landmarks(path, indices[-1]) if skipping else ({}, [])
    left, index, entered, behind, jumped = deque(indices), -1, -np.inf, False, False
    with opened(path) as stream:
        stream.codec_context.thread_type = "AUTO"
        for packet in stream.container.demux(stream) if left else ():
            if packet.is_keyframe and packet.pts is not None:
                entered = packet.pts
            if skipping and index >= _CHECKED and packet.size and entered < entries[min(left[0], len(entries) - 1)]:
                behind = jumped = True
                continue
            if behind:
                stream.codec_context.flush_buffers()
                behind = False
            for frame in packet.decode():
                index = places.get(frame.pts, index + 1) if jumped else index + 1
                skipping &= places.get(frame.pts) == index
                if index > left[0]:  # the keyframe was not enough to decode it
                    yield from _frames(path, left, skipping=False)
                    return
                if index == left[0]:
                    yield left.popleft(), frame
                if not left:
                    return
    if jumped:
        yield from _frames(path, left, skipping=False)
    elif left and index < 0:
        raise _damaged(path, "no frame decodes")


def _landmarks(path: Path, last: int) -> tuple[dict[int, int], list[float]]:
    """Up to frame `last`: the index of each timestamp, and for each index the timestamp of its keyframe."""
    with opened(path) as stream:
        packets = (packet for packet in stream.container.demux(stream) if packet.size)
        marks = [(p.pts, p.is_keyframe, p.is_discard) for p in islice(packets, 2 * last + _FAR)]
    if any(stamp is None for stamp, *_ in marks):
        return {}, []
    stamps, keys = sorted(s for s, _, hidden in marks if not hidden), sorted(s for s, key, _ in marks if key)
    entries = np.array([-np.inf, *keys])[np.searchsorted(keys, stamps, "right")].tolist()
    return {stamp: index for index, stamp in enumerate(stamps)}, entries


def _display(frame: Any) -> tuple[bool, int, int]:
    """How a player turns and mirrors a frame: whether its axes swap, and then the steps down and across it."""
    from av.sidedata.sidedata import SideDataContainer, Type

    try:  # `frame.side_data` would tie the frame into a cycle, which holds its pixels until the collector runs
        matrix = cast(Any, SideDataContainer)(frame)[Type.DISPLAYMATRIX]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (x, y) is shown at (ax + cy, bx + dy)
    except (KeyError, ValueError):  # there is none, or PyAV 18.0 met other side data that it does not know
        a = d = np.cos(np.radians(frame.rotation))
        b, c = np.sin(np.radians([-frame.rotation, frame.rotation]))
    swapped = abs(b) > abs(a)
    down, across = (b, c) if swapped else (d, a)
    return swapped, -1 if down < 0 else 1, -1 if across < 0 else 1


def _photo(frame: Any, name: str, cap: int, pixel_aspect: float, detail: bool) -> Photo:
    from av.video.reformatter import Interpolation

    is_hdr = frame.color_trc in (hdr.PQ, hdr.HLG)
    # FFmpeg's default conversion is a level too dark, and repeats colour samples where it should interpolate.
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    width, height = fitted((frame.width, frame.height), frame.width + frame.height if detail else 2 * cap)
    full = frame.to_ndarray(width=width, height=height, format="rgb48le" if is_hdr else "rgb24", interpolation=exact)
    size = round(frame.width * pixel_aspect), frame.height
    swapped, down, across = _display(frame)

    def upright(values: Array, cap: int) -> Array:
        small = cv2.resize(values, fitted(size, cap), interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray((small.swapaxes(0, 1) if swapped else small)[::down, ::across])

    pixels, grey = (upright(full, cap), upright(cv2.cvtColor(full, cv2.COLOR_RGB2GRAY), DETAIL_SIZE if detail else cap))
    if is_hdr:
        pixels = hdr.tone_map(pixels.astype(np.float32) / 65535, frame.color_trc)
        greys = np.linspace(0, 1, 4096, dtype=np.float32)[:, None].repeat(3, axis=1)
        grey = hdr.tone_map(greys, frame.color_trc)[:, 1][grey >> 4]
    shown = size[::-1] if swapped else size
    camera = guessed_camera(shown).resized(pixels.shape[1], pixels.shape[0])
    return Photo(
        name, pixels, camera, source=Source(shown, grey=grey if detail else None), device=("video", *sorted(size))
    )
