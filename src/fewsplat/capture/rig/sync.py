"""How much later than the others each camera began: from sound, or else from what moves in the pictures."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import cv2
import numpy as np

from fewsplat.capture import video
from fewsplat.capture.decode import fitted
from fewsplat.capture.rig.recording import Recording, Track, black
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.kept import kept
from fewsplat.runtime.progress import track as tracked

_RATE, _HEARD = 8000, 60  # samples a second, and seconds of sound compared
_CLEAR = 2.0  # how many times higher than any other the sounds' best match must be
_END = 1.0  # seconds at each end of a clip that may hold its camera's own beep or click
_WATCHED, _SIDE = 450, 160  # instants compared, and the long side of their pictures
_RUN = 30  # frames decoded between two saves
_LEADERS = 6
_NOISE = 4  # grey levels
_PLANES = 360
_ALIKE, _BETTER = 0.3, 0.04  # the correlation that a shift must reach, and what it must gain over no shift


def synchronised(recording: Recording) -> Recording:
    """With each camera's times moved onto one clock. Without clear evidence, cameras began together."""
    tracks = recording.tracks
    delays = _by_sound(tracks) or _by_motion(recording)
    moved = (replace(t, times=t.times + delay) for t, delay in zip(tracks, delays, strict=True))
    return replace(recording, tracks=tuple(moved))


def _by_sound(tracks: Sequence[Track]) -> list[float]:
    """Delays in seconds, or none unless every camera clearly heard what the first did."""
    sounds = kept(partial(map, _sound), tracks)
    first, delays = next(sounds), [0.0]
    for sound in sounds:
        if not (first.any() and sound.any()) or (delay := _delay(first, sound)) is None:
            return []
        delays.append(delay)
    # Sound takes 3 ms a metre, so so small a delay says where a camera stood, not when it began.
    return [delay * (abs(delay) > 0.012) for delay in delays]


def _delay(first: Array, second: Array) -> float | None:
    """The seconds by which `second` began later, if that is clear.

    Like cameras begin and end with like noises whenever they do, so each sound is set against only the other's middle.
    They must therefore overlap by more than an end.
    """
    count, end = 2 * _RATE * _HEARD, min(_END * _RATE, len(first) / 4, len(second) / 4)

    def spectra(sound: Array) -> Array:
        """Of the whole, and of the middle. That fades in and out, as a cut would itself be a click."""
        fade = np.sin(np.pi / 2 * (4 * np.arange(len(sound)) / end - 3).clip(0, 1)) ** 2
        return np.fft.rfft([sound, sound * fade * fade[::-1]], count)

    cross = spectra(first) * spectra(second)[::-1].conj()
    # Comparing phases alone takes out the microphones' and the room's colouring.
    phases = (cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean() + 1e-20)).sum(axis=0)
    match = np.abs(np.fft.fftshift(np.fft.irfft(phases)))
    best = int(match.argmax())
    clear = match[best] > _CLEAR * match[np.abs(np.arange(count) - best) > _RATE / 20].max()
    return (best - count // 2) / _RATE if clear else None


def _sound(track: Track) -> Array:
    """Mono samples from the time of the first picture on; none if there are none that decode."""
    if track.feed.pictures:
        return np.zeros(0)
    import av

    with video.opened(track.feed.path) as stream, suppress(av.FFmpegError):  # damaged sound ends there
        container, resampler = stream.container, av.AudioResampler("flt", "mono", _RATE)
        parts, lead = [np.zeros(0, np.float32)], None
        known = [sound for sound in container.streams.audio if sound.codec_context]
        for frame in container.decode(known[0]) if known else ():
            if lead is None:
                lead = round(((frame.time or 0) - video.start(track.feed.path)) * _RATE)
            parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
            if (frame.time or 0) > _HEARD:
                break
    lead = min(lead or 0, _RATE * _HEARD)
    return np.pad(np.concatenate(parts), (max(lead, 0), 0))[max(-lead, 0) :][: _RATE * _HEARD]


def _by_motion(recording: Recording) -> list[float]:
    """Whole instants. Two cameras see a moving thing cross each plane through them both at the same time.

    The first few cameras are set against each other, and each of the rest against those.
    """
    tracks, period = recording.tracks, recording.period
    changes = [_changes(track, period) for track in tracked(tracks, "Synchronising", len(tracks))]
    length, leaders = max(map(len, changes)), range(min(len(tracks), _LEADERS))

    def curve(pair: tuple[int, int]) -> Array:
        cameras = [tracks[i].first.camera for i in pair]
        first, second = (_crossings(changes[i], tracks[i].first.camera, *cameras) for i in pair)
        return _correlations(first, second, length)

    pairs = [(a, b) for a in leaders for b in range(a + 1, len(tracks))]
    curves = dict(zip(pairs, kept(partial(map, curve), pairs), strict=True))
    curves |= {(b, a): scores[::-1] for (a, b), scores in curves.items()}
    lags, shifts = np.arange(-length, length + 1), np.zeros(len(tracks), int)

    def proposal(b: int) -> tuple[float, int, int]:
        """What camera b would gain at its best shift, given the leaders'."""
        scores = np.array([np.interp(lags - shifts[a], lags, curves[a, b]) for a in leaders if a != b])
        scores = np.average(scores, axis=0, weights=np.maximum(scores.max(axis=1), 0.01) ** 2)
        best = int(scores.argmax())
        return (scores[best] > _ALIKE) * (scores[best] - scores[length + shifts[b]]), b, lags[best]

    for movable in [leaders] * 2 * len(leaders) + [range(b, b + 1) for b in range(len(leaders), len(tracks))]:
        gain, camera, shift = max(map(proposal, movable))
        if gain >= _BETTER:
            shifts[camera] = shift
    return (shifts * period).tolist()


def _changes(track: Track, period: float) -> Array:
    """(instants, h, w): how much each pixel is changing. Going black, or coming back, is no change."""
    times = track.times[track.times < _WATCHED * period] / period
    size = fitted((track.first.camera.width, track.first.camera.height), _SIDE)

    def decoded(runs: Sequence[range]) -> Iterator[Array]:
        photos = track.read([index for run in runs for index in run])
        small = (cv2.resize(p.pixels, size, interpolation=cv2.INTER_AREA) * (not black(p)) for p in photos)
        return (np.array([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in islice(small, len(run))]) for run in runs)

    watched = range(max(2, len(times)))
    greys = chain.from_iterable(kept(decoded, [watched[first : first + _RUN] for first in watched[::_RUN]]))
    differences = (cv2.absdiff(a, b) * (a.any() and b.any()) for a, b in pairwise(greys))
    changes = np.array([difference.clip(_NOISE, 6 * _NOISE) - _NOISE for difference in differences])
    during = np.searchsorted(times, np.arange(round(times[-1]) if len(times) else 0) + 0.5) - 1
    return changes[during.clip(0, len(changes) - 1)] * (during >= 0)[:, None, None].astype(np.uint8)


def _crossings(changes: Array, camera: Camera, a: Camera, b: Camera) -> Array:
    """(instants, planes): the change on each plane through `a` and `b`; NaN on those not seen."""
    camera = camera.resized(*changes.shape[:0:-1])
    rays = camera.unproject(camera.pixel_centres(), np.ones(changes.shape[1:])) - camera.centre
    across = np.linalg.svd((b.centre - a.centre)[None])[2][1:]
    angles = np.arctan2(*(rays.reshape(-1, 3) @ across.T).T)
    planes = ((angles / (2 * np.pi) + 0.5) * _PLANES).astype(int) % _PLANES
    sums = np.reshape([np.bincount(planes, change.ravel(), _PLANES) for change in changes], (-1, _PLANES))
    return np.where(np.bincount(planes, minlength=_PLANES) > 0, np.sqrt(sums), np.nan)


def _correlations(a: Array, b: Array, length: int) -> Array:
    """For `b` beginning up to `length` instants before or after `a`; 0 where they would hardly overlap."""
    both = np.isfinite(a.sum(axis=0) + b.sum(axis=0))
    a, b, scores, most = a[:, both], b[:, both], np.zeros(2 * length + 1), min(len(a), len(b))
    # Every lag's sums are a diagonal of one product, or a difference of running totals.
    products = a @ b.T
    totals = [np.cumsum(np.pad(np.c_[x, np.square(x).sum(axis=1)], ((1, 0), (0, 0))), axis=0) for x in (a, b)]
    for lag in range(-length, length + 1):
        starts = max(lag, 0), max(-lag, 0)
        if (shared := min(len(a) - starts[0], len(b) - starts[1])) >= max(6, most / 2):
            x, y = (total[start + shared] - total[start] for total, start in zip(totals, starts, strict=True))
            spreads = np.prod([max(sums[-1] - sums[:-1] @ sums[:-1] / shared, 0) for sums in (x, y)])
            score = (products.trace(-lag) - x[:-1] @ y[:-1] / shared) / np.sqrt(spreads + 1e-9)
            scores[lag + length] = score * (shared / most) ** 0.25
    return scores
