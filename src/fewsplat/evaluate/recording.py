"""Scoring a scene against every frame of a camera."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.capture.rig.recording import Recording, Track, chosen, load_recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.capture.settings import CaptureSettings
from fewsplat.evaluate.align import align
from fewsplat.evaluate.metrics import Measures, psnr, ssim
from fewsplat.evaluate.protocol import placed
from fewsplat.evaluate.worlds import against
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.scene import Scene
from fewsplat.train.motion.change import changed
from fewsplat.train.motion.plates import median

_SAMPLES = 25  # frames in the median that moving pixels differ from


def trial_recording(
    scene: Scene, source: Path, views: Sequence[str], masks: Path | None, align_poses: bool
) -> tuple[Recording, list[int], dict[str, float]]:
    """The cameras, in the scene's world and on its clock; which to score; and facts about their poses."""
    feeds = find_feeds(source)
    available = [feed.stem for feed in feeds]
    views = views or [stem for stem in available if stem not in scene.cameras]
    if not views:
        raise InputError(
            f"Every camera in {source} was trained on; name some with --views, or fit on fewer with --views"
        )
    trained = [stem for stem in scene.cameras if stem in available]
    scored = [feed.stem for feed in chosen(feeds, views, source)]
    recording = load_recording(source, CaptureSettings((*trained, *scored), scene.size, masks=masks))
    firsts = {track.feed.stem: track.first for track in recording.tracks}
    if recording.posed:
        scene = against(scene, {stem: photo.camera.cam_from_world for stem, photo in firsts.items()}, source)
    trials, facts = placed(
        scene,
        source,
        list(firsts),
        available,
        lambda stems: Capture(tuple(map(firsts.__getitem__, stems)), recording.posed),
    )
    tracks, aligned = [], False
    for track, trial in zip(recording.tracks, trials, strict=True):
        photo, camera = trial.photo, trial.starts[0]
        if photo.stem not in trained and (align_poses or scene.solved or trial.guessed):
            camera, aligned = align(scene.at(0), photo, trial.starts), True
        camera = camera.resized(photo.camera.width, photo.camera.height)
        tracks.append(replace(track, first=replace(photo, camera=camera)))
    recording = synchronised(Recording(tuple(tracks), True, len(trained) or len(tracks)))
    return recording, [list(firsts).index(stem) for stem in scored], {"aligned_test_poses": aligned} | facts


@dataclass
class Score:
    """One camera's, as its frames arrive."""

    still: Array  # (H, W, 3) its median over time
    extras: Measures = field(default_factory=dict)
    frames: list[dict[str, float]] = field(default_factory=list)
    _moving: Array = field(default_factory=lambda: np.zeros(2))  # summed squared error, and pixels
    _before: tuple[Array, Array, Array] | None = None

    def add(self, render: Array, photo: Array, mask: Array | None) -> None:
        kept = np.ones(photo.shape[:2], bool) if mask is None else mask
        moving, error = changed(photo, self.still) & kept, (render.astype(np.float32) - photo) / 255
        self._moving += np.square(error[moving]).sum(dtype=np.float64) / 3, moving.sum()
        scores = {"psnr": psnr(render, photo, mask), "ssim": ssim(render, photo, mask)}
        scores["ssim_range_2"] = ssim(render, photo, mask, data_range=2)
        scores |= {name: measure(render, photo, mask) for name, measure in self.extras.items()}
        if self._before:
            old_error, old_render, moved = self._before
            scores["flicker"] = float(np.abs(error - old_error)[kept].mean())
            if (resting := kept & ~moving & ~moved).any():
                scores["shimmer"] = float(np.abs(render.astype(np.float32) - old_render)[resting].mean() / 255)
        self.frames.append(scores)
        self._before = error, render, moving

    def summary(self) -> dict[str, float]:
        squares, pixels = self._moving
        moving = {"psnr_moving": float(-10 * np.log10(max(squares / pixels, 1e-10)))} if pixels else {}
        return means(self.frames) | moving


def means(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    """Of each measure, over those that have it."""
    names = dict.fromkeys(name for score in scores for name in score)
    return {name: float(np.mean([score[name] for score in scores if name in score])) for name in names}


def still_picture(track: Track, indices: Array) -> Array:
    return median(list(track.read(indices[:: -(-len(indices) // _SAMPLES)].tolist())))


def renders(
    scene: Scene, recording: Recording, cameras: Sequence[int], extras: Measures
) -> Iterator[tuple[int, Array, Score]]:
    """Frame by frame: a camera, its render and its score so far. A still scene meets every frame."""
    span = scene.motion.frames if scene.motion else range(recording.indices.shape[1])
    span = span[: max(0, recording.indices.shape[1] - span.start)]
    for camera in cameras:
        track, indices = recording.tracks[camera], recording.indices[camera, span]
        indices = indices[indices >= 0]
        if not len(indices):
            raise InputError(f"{track.feed.path} has no frame in the scene's time; give the recording it was fitted to")
        score = Score(still_picture(track, indices), extras)
        for time, photo in zip(recording.times[camera][indices], track.read(indices.tolist()), strict=True):
            time = min(max(time, 0), scene.frames - 1)
            pixels = scene.render(photo.camera, time).pixels
            score.add(pixels, photo.pixels, photo.mask)
            yield camera, pixels, score
