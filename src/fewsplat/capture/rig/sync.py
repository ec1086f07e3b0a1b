"""How much later than the others each camera began: from sound, or else from what moves in the pictures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import cv2
import numpy as np

from fewsplat.capture import video
from fewsplat.capture.decode import fitted
from fewsplat.capture.rig.recording import Recording, Track
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.progress import track as tracked

_RATE, _HEARD = 8000, 60  # samples a second, and seconds of sound compared
_CLEAR = 2.0  # how many times higher than any other the sounds' best match must be
_WATCHED, _SIDE = 450, 160  # instants compared, and the long side of their pictures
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
    delays, spectra, count = [], [], 2 * _RATE * _HEARD
    for track in tracks:
        sound = _sound(track)
        if not sound.any():
            return []
        spectra.append(np.fft.rfft(sound, count))
        # Comparing phases alone takes out the microphones' and the room's colouring.
        cross = spectra[0] * spectra[-1].conj()
        match = np.abs(np.fft.fftshift(np.fft.irfft(cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean()))))
        best = int(match.argmax())
        if match[best] < _CLEAR * match[np.abs(np.arange(count) - best) > _RATE / 20].max():
            return []
        delays.append((best - count // 2) / _RATE)
    # Sound takes 3 ms a metre, so so small a delay says where a camera stood, not when it began.
    return [delay * (abs(delay) > 0.012) for delay in delays]


def _sound(track: Track) -> Array:
    """Mono samples from the time of the first picture on; none if there are none."""
    if track.feed.pictures:
        return np.zeros(0)
    import av

    with video.opened(track.feed.path) as stream:
        container, resampler = stream.container, av.AudioResampler("flt", "mono", _RATE)
        parts, lead = [np.zeros(0, np.float32)], None
        for frame in container.decode(audio=0) if container.streams.audio else ():
            if lead is None:
                lead = round(((frame.time or 0) - float((stream.start_time or 0) * stream.time_base)) * _RATE)
            parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
            if (frame.time or 0) > _HEARD:
                break
    lead = min(lead or 0, _RATE * _HEARD)
    return np.pad(np.concatenate(parts), (max(lead, 0), 0))[max(-lead, 0) :][: _RATE * _HEARD]


def _by_motion(recording: Recording) -> list[float]:
    """Whole instants. Two cameras see a moving thing cross each plane through them both at the same time."""
    tracks, period = recording.tracks, recording.period
    changes = [_changes(track, period) for track in tracked(tracks, "Synchronising", len(tracks))]
    length = max(map(len, changes))
    curves = {}
    for a, b in combinations(range(len(tracks)), 2):
        cameras = tracks[a].first.camera, tracks[b].first.camera
        first, second = (_crossings(changes[i], tracks[i].first.camera, *cameras) for i in (a, b))
        curves[a, b] = _correlations(first, second, length)
        curves[b, a] = curves[a, b][::-1]
    lags, shifts = np.arange(-length, length + 1), np.zeros(len(tracks), int)

    def proposal(b: int) -> tuple[float, int, int]:
        """What camera b would gain at its best shift, given the others'."""
        others = [a for a in range(len(tracks)) if a != b]
        scores = np.array([np.interp(lags - shifts[a], lags, curves[a, b]) for a in others])
        scores = np.average(scores, axis=0, weights=np.maximum(scores.max(axis=1), 0.01) ** 2)
        best = int(scores.argmax())
        return (scores[best] > _ALIKE) * (scores[best] - scores[length + shifts[b]]), b, lags[best]

    for _ in range(2 * len(tracks)):
        gain, camera, shift = max(map(proposal, range(len(tracks))))
        if gain < _BETTER:
            break
        shifts[camera] = shift
    return (shifts * period).tolist()


def _changes(track: Track, period: float) -> Array:
    """(instants, h, w): how much each pixel is changing."""
    times = track.times[track.times < _WATCHED * period] / period
    size = fitted((track.first.camera.width, track.first.camera.height), _SIDE)
    greys = (
        cv2.cvtColor(cv2.resize(photo.pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY)
        for photo in track.read(range(max(2, len(times))))
    )
    changes = np.array([cv2.absdiff(*pair).clip(_NOISE, 6 * _NOISE) - _NOISE for pair in pairwise(greys)])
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
    scores = np.zeros(2 * length + 1)
    for lag in range(-length, length + 1):
        x, y = a[max(lag, 0) :, both], b[max(-lag, 0) :, both]
        shared, most = min(len(x), len(y)), min(len(a), len(b))
        if shared >= max(6, most / 2):
            x, y = (part[:shared] - part[:shared].mean(axis=0) for part in (x, y))
            score = np.vdot(x, y) / np.sqrt(np.vdot(x, x) * np.vdot(y, y) + 1e-9)
            scores[lag + length] = score * (shared / most) ** 0.25
    return scores
