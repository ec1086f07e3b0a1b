"""Cameras for a recording that came without."""

from dataclasses import replace

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.recording import Recording
from fewsplat.matching.picture import SIZE
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.solve import solve_cameras
from fewsplat.train.motion.plates import median, spread


def solve_rig(recording: Recording, settings: PoseSettings) -> Recording:
    """The cameras that can be placed, from the median of each one's frames, which needs no common clock."""
    fine = (replace(t, size=SIZE, first=next(t.feed.read([0], SIZE))) for t in recording.tracks)
    instants = replace(recording, tracks=tuple(fine)).instants(spread(recording, 7))
    stills = [
        replace(fs[0].photo, pixels=median([f.photo for f in fs])) for fs in zip(*instants, strict=True)
    ]
    solved = {
        photo.name: photo for photo in solve_cameras(Capture(tuple(stills), posed=False), settings).photos
    }
    tracks = [
        replace(track, first=with_camera(track.first, photo.camera, photo.source.distortion))
        for track in recording.tracks
        if (photo := solved.get(track.first.name)) and photo.source
    ]
    return Recording(tuple(tracks), posed=True)
