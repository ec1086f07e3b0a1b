"""A recording cut into segments, so that training's memory does not grow with it and workers can share it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from fewsplat.capture.rig.recording import Frame, Recording
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.progress import track
from fewsplat.runtime.records import read_record, write_record
from fewsplat.runtime.workers import spread
from fewsplat.scene.motion import Block, Motion
from fewsplat.train.motion.backing import Background
from fewsplat.train.motion.blocks import Segment, fit_segment
from fewsplat.train.motion.monocular import Monocular
from fewsplat.train.settings import TrainSettings

log = logging.getLogger(__name__)

KEYFRAMES = 6  # in a segment, at most, besides the one that it shares with the next
KEYFRAME_SECONDS = 0.13


@dataclass(frozen=True, eq=False)
class Cuts:
    """Neighbouring segments both fit one keyframe, and hand over at its instant, where they are most alike."""

    recording: Recording
    gap: int | None = None  # instants between keyframes

    @cached_property
    def _seen(self) -> Array:
        """How many cameras saw each instant."""
        return (self.recording.indices >= 0).sum(axis=0)

    @cached_property
    def slots(self) -> list[list[Array]]:
        """For each keyframe of each segment, the instants that it stands for."""
        recording = self.recording
        # Never so short that a keyframe would have the frame of only one camera.
        second = sorted(np.median(np.diff(times)) for times in recording.times)[1]
        gap = max(self.gap or round(KEYFRAME_SECONDS / recording.period), round(second), 1)
        slots = np.array_split(recording.span, -(-len(recording.span) // gap))
        # A slot in which dropped frames leave no two cameras joins the one before it.
        starts = [slot[0] - recording.span.start for slot in slots[1:] if self._seen[slot].max() > 1]
        slots = np.split(np.array(recording.span), starts)
        last = len(slots) - 1
        ends = np.linspace(0, last, max(1, -(-last // KEYFRAMES)) + 1).round().astype(int)
        return [slots[first : stop + 1] for first, stop in pairwise(ends)]

    @cached_property
    def frames(self) -> list[range]:
        """Those that each segment shows."""
        span = self.recording.span
        joins = [_key(own[0], self._seen) for own in self.slots[1:]]
        return [range(*ends) for ends in pairwise([span.start, *joins, span.stop])]

    @cached_property
    def views(self) -> Array:
        """How many frames each segment trains on."""
        return np.array([self._seen[np.concatenate(own)].sum() for own in self.slots])

    def segments(self, steps: int, files: Sequence[Path | None], skipped: int) -> Iterator[Segment]:
        """With the `steps` shared out. Frames are decoded once, as segments are asked for."""
        shares = np.diff(np.rint(steps * np.cumsum(self.views) / self.views.sum()), prepend=0)
        stream = self.recording.instants(range(self.slots[min(skipped, len(files) - 1)][0][0], self.frames[-1].stop))
        held: dict[int, list[Frame]] = {}
        for number in range(skipped, len(self.slots)):
            own, wanted = self.slots[number], np.concatenate(self.slots[number]).tolist()
            held = {instant: held[instant] if instant in held else next(stream) for instant in wanted}
            seen = {instant: len(frames) for instant, frames in held.items()}  # less any black frames
            keyframes, footage = [held[_key(slot, seen)] for slot in own], [f for each in held.values() for f in each]
            spans = list(map(len, own))
            yield Segment(self.frames[number], keyframes, spans, footage, int(shares[number]), files[number])


def _key(slot: Array, seen: Array | dict[int, int]) -> int:
    """The instant nearest the middle, of those that the most cameras saw."""
    return int(max(slot, key=lambda instant: (seen[instant], -abs(instant - slot.mean()))))


def fit_motion(
    cuts: Cuts,
    background: Background,
    settings: TrainSettings,
    mono: Monocular | None = None,
    checkpoint: Path | None = None,
    show: Callable[[Motion], object] = lambda _: None,
) -> tuple[Motion, list[float]]:
    """The motion, and each step's loss. Finished segments are kept beside `checkpoint`, and taken from there.

    `show` is given the motion so far, in which nothing moves during the segments still to come.
    """
    count, fps = len(cuts.frames), 1 / cuts.recording.period
    files = [checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{own.start}") for own in cuts.frames]
    blocks, losses, refusals, done = list(map(Block.empty, cuts.frames)), list[float](), list[str](), 0
    while done < count and (file := files[done]) and file.exists():
        arrays, own_losses = read_record(file)
        blocks[done], losses, done = Block.of(cuts.frames[done], arrays), losses + own_losses, done + 1
    if done:
        log.info("Resuming from frame %d", cuts.frames[done - 1].stop)
    show(Motion(tuple(blocks), fps))
    results = spread(partial(fit_segment, background, settings, mono), cuts.segments(settings.steps or 0, files, done))
    for number, fitted in enumerate(track(results, "Fitting motion", count - done), done):
        blocks[number], losses, refusals = fitted.block, losses + fitted.losses, refusals + fitted.refusals
        if file := files[number]:
            write_record(file, (fitted.block.arrays(), fitted.losses))
            for part in file.parent.glob(f"{file.stem}-*"):
                part.unlink(missing_ok=True)
        show(Motion(tuple(blocks), fps))
    if refusals:
        log.warning("At keyframes, %d times, as in: %s", len(refusals), refusals[0])
    return Motion(blocks, fps), losses
