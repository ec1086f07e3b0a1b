"""Cameras for a recording that came without."""

from collections.abc import Sequence
from dataclasses import replace

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.rig.recording import Recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.matching.picture import SIZE
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.solve import solve_cameras
from fewsplat.runtime.errors import InputError
from fewsplat.train.motion.change import changed, closed
from fewsplat.train.motion.plates import median, sampled

_SAMPLES, _SHOWN = 7, slice(None, None, 3)
_LEAST_POINTS = 120  # for each camera. Cameras that face each other find fewer, and wrong ones


def solve_rig(recording: Recording, settings: PoseSettings) -> Recording:
    """The cameras that can be placed, on one clock."""
    timed = synchronised(_placed(recording, settings))
    times = {track.feed: track.times for track in timed.tracks}
    if all(times[track.feed][0] == track.times[0] for track in recording.tracks if track.feed in times):
        return timed
    # What moves was matched at unequal times, so it is matched again.
    tracks = tuple(replace(t, times=times[t.feed]) for t in recording.tracks if t.feed in times)
    return _placed(replace(recording, tracks=tracks), settings)


def _placed(recording: Recording, settings: PoseSettings) -> Recording:
    fine = tuple(replace(t, size=SIZE, first=next(t.feed.read([0], SIZE))) for t in recording.tracks)
    instants = replace(recording, tracks=fine).instants(sampled(recording, _SAMPLES))
    pooled = tuple(_pooled([frame.photo for frame in frames]) for frames in zip(*instants, strict=True))
    capture = solve_cameras(Capture(pooled, posed=False), settings)
    if capture.points is None or len(capture.points) < _LEAST_POINTS * len(capture.photos):
        raise InputError(
            f"{listed(photo.name for photo in pooled)} show too little in common to find their cameras; "
            "add a calibration, or stand the cameras within about 30 degrees of their neighbours"
        )
    solved = {photo.name: photo for photo in capture.photos}
    tracks = [
        replace(track, first=with_camera(track.first, photo.camera, photo.source.distortion))
        for track in recording.tracks
        if (photo := solved.get(track.first.name)) and photo.source
    ]
    return Recording(tuple(tracks), posed=True)


def _pooled(photos: Sequence[Photo]) -> Photo:
    """What moves, at several instants, over the median: to all cameras, one still scene with more in it."""
    still = median(photos)
    pixels = still.copy()
    for photo in photos[_SHOWN]:
        moving = closed(changed(photo.pixels, still), 7)
        pixels[moving] = photo.pixels[moving]
    return replace(photos[0], pixels=pixels)
