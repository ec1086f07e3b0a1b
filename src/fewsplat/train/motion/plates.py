"""Each camera's picture of the background, without what moves.

A median over time keeps whoever lingers. So a sample is left out of it where the picture is stirring, and
where rough depth shows a place that some camera, at another instant, sees through.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.capture.rig.recording import Recording
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.kept import kept
from fewsplat.runtime.progress import track
from fewsplat.train.motion.change import changed, closed, grown, steadied
from fewsplat.train.motion.clearing import facing
from fewsplat.train.motion.keyframes import stereo
from fewsplat.train.space import FreeSpace

SAMPLES = 17
PROBES = slice(None, None, 4)  # the samples that get depth
PROBE_SIDE = 256
CLEARANCE = 0.1  # of the depth
SOON = 0.1  # seconds within which a living thing stirs
BODY, NEARBY = 10, 16  # radii in pixels: of the gaps between a body's stirring parts, and of its surroundings


def sampled(recording: Recording, count: int) -> list[int]:
    """Up to `count` of the instants that the most cameras saw."""
    seen = (recording.indices >= 0).sum(axis=0)
    shared = np.flatnonzero(seen == seen.max())
    return np.unique(shared[np.linspace(0, len(shared) - 1, count).round().astype(int)]).tolist()


def median(photos: Sequence[Photo], hidden: Array | None = None) -> Array:
    """Over time, of the pixels that are not `hidden` (T, H, W)."""
    stack = np.stack([photo.pixels for photo in photos])
    hidden = np.zeros(stack.shape[:3], bool) if hidden is None else hidden
    stack[hidden] = 255
    # Sorting whole pictures against each other is many times quicker than sorting each pixel's few values.
    for turn in range(len(stack)):
        a, b = stack[turn % 2 : -1 : 2], stack[turn % 2 + 1 :: 2]
        a[:], b[:] = np.minimum(a, b), np.maximum(a, b)
    shown = (~hidden).sum(axis=0)[None, ..., None]
    low, high = (np.take_along_axis(stack, place, axis=0)[0] for place in ((shown - 1) // 2, shown // 2))
    return cv2.addWeighted(low, 0.5, high, 0.5, 0)


def plates(recording: Recording, seed: int) -> tuple[Photo, ...]:
    """A plate is masked where its camera never saw the background."""
    instants, cameras = sampled(recording, SAMPLES), range(len(recording.tracks))
    read = kept(partial(map, partial(_samples, recording, instants)), cameras, Photo, Camera, in_parts=True)
    samples, stirring = zip(*track(read, "Reading frames", len(cameras)), strict=True)
    probes = list(zip(*(photos[PROBES] for photos in samples), strict=True))
    found = kept(partial(map, partial(stereo, seed=seed, long_side=PROBE_SIDE)), probes, DepthPrior, in_parts=True)
    priors = list(zip(*track(found, "Finding the background", len(probes)), strict=True))
    free = FreeSpace([photos[0].camera for photos in samples], list(map(_farthest, priors)))
    # Between cameras that face each other, proposed depth is too wild to accuse anything.
    least = VERIFIED if facing([track.first.camera for track in recording.tracks]) else PROPOSED

    def plate(i: int) -> Photo:
        return _plate(samples[i], stirring[i] | _passing(samples[i], priors[i], free, least))

    return tuple(kept(partial(map, plate), cameras, Photo, Camera))


def _samples(recording: Recording, instants: Sequence[int], camera: int) -> tuple[list[Photo], Array]:
    """A camera's frames nearest those instants, and (T, H, W): where each differs from one close in time."""
    times, source = recording.times[camera], recording.tracks[camera]
    indices = np.abs(times - np.array(instants)[:, None]).argmin(axis=1)
    step = min(max(1, round(SOON / np.median(np.diff(source.times)))), len(times) // 2)
    others = np.where(indices + step < len(times), indices + step, indices - step)
    wanted = np.union1d(indices, others).tolist()
    frames = dict(zip(wanted, source.sample(wanted), strict=True))
    still = median([frames[i] for i in indices])
    frames = {i: steadied(photo, still) for i, photo in frames.items()}
    stirring = [closed(changed(frames[i].pixels, frames[j].pixels), BODY) for i, j in zip(indices, others, strict=True)]
    return [frames[i] for i in indices], np.array(stirring)


def _farthest(priors: Sequence[DepthPrior]) -> Array:
    """How far a camera ever sees. One verified sighting counts; a proposed one must be repeated."""
    twice = np.sort([prior.depth for prior in priors], axis=0)[-min(2, len(priors))]
    once = np.max([prior.depth * (prior.trust == VERIFIED) for prior in priors], axis=0)
    return cv2.erode(np.maximum(once, twice), np.ones((3, 3), np.uint8)) * np.float32(1 - CLEARANCE)


def _passing(photos: Sequence[Photo], priors: Sequence[DepthPrior], free: FreeSpace, least: int) -> Array:
    """(T, H, W): where a sample looks like probes that mostly showed, at the `least` trust, a thing in free space."""
    unlike = np.array([[changed(photo.pixels, probe.pixels) for probe in photos[PROBES]] for photo in photos])
    restless, small = (closed(unlike.max(axis=(0, 1)), BODY), photos[0].camera.resized(*priors[0].depth.shape[::-1]))
    votes = np.zeros(unlike[:, 0].shape, np.int8)
    for i, prior in enumerate(priors):
        floating = free.holds(small.unproject(small.pixel_centres(), prior.depth).reshape(-1, 3))
        floating = (floating.reshape(prior.depth.shape) & (prior.trust >= least)).view(np.uint8)
        floating = cv2.resize(floating, restless.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        votes += ~unlike[:, i] * (2 * floating.view(np.int8) - 1)
    return (votes > 0) & restless


def _plate(photos: Sequence[Photo], hidden: Array) -> Photo:
    # Neither test tells a resting foot or a shadow from the floor, so samples with nothing nearby come first.
    doubts = np.array([grown(mask, NEARBY) + grown(closed(mask, 3), 1).view(np.uint8) for mask in hidden])
    least, first = doubts.min(axis=0), photos[0]
    seen = ~closed(least == 2, 4) & (True if first.mask is None else first.mask)
    return replace(first, pixels=median(photos, doubts > least), mask=None if seen.all() else seen)
