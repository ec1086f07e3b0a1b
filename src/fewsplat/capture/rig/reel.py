"""Any frames of a long video, without decoding all that come before them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fewsplat.capture import video
from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

_WORTH = 8  # frames that a jump must save: it throws away those that the decoder has begun


@dataclass(frozen=True, eq=False)
class Reel:
    """A frame is known by its stamp, so it is the same frame wherever decoding began."""

    path: Path
    stamps: Array  # each frame's, ascending
    keys: Array  # for each frame, the index of the last one up to it that decoding can begin at

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None unless the container has an index and stamps to rely on, which AVI and MPEG-TS do not."""
        with video.opened(path) as stream:
            if not stream.container.format.name.startswith(("mov", "matroska")):
                return None
            shown = [(p.pts, p.is_keyframe) for p in stream.container.demux(stream) if p.size and not p.is_discard]
        if len({stamp for stamp, _ in shown} - {None}) < len(shown):
            return None
        stamps, is_key = np.array(sorted(shown)).T
        return cls(path, stamps, np.maximum.accumulate(np.arange(len(stamps)) * is_key))

    def read(self, indices: Sequence[int], size: int) -> Iterator[Photo]:
        """The frames at ascending `indices`. One that does not decode is stood in for by the next."""
        with video.opened(self.path) as stream:
            stream.thread_type = "AUTO"
            container, aspect = stream.container, float(stream.sample_aspect_ratio or 1)
            frames, frame, last = container.decode(stream), None, 0

            def reach(stamp: int) -> Any:
                return next((each for each in frames if each.pts >= stamp), None)

            for index in indices:
                key, stamp = self.keys[index], self.stamps[index]
                # With gradual refresh, pictures only come some time after a key: the one before it then serves.
                for start in (key, self.keys[key - 1], 0) if key > last + _WORTH else ():
                    container.seek(int(self.stamps[start]), stream=stream)
                    frames = container.decode(stream)
                    if (frame := reach(stamp)) and frame.pts == stamp:
                        break
                if not (frame := frame if frame and frame.pts >= stamp else reach(stamp)):
                    raise InputError(f"{self.path} does not decode as far as frame {index}; copy or export it again")
                last = index
                yield video._photo(frame, video.frame_name(index), size, aspect, detail=False)
