"""Telling KITTI's depth PNGs, which count 256 to the metre, from millimetres. The files do not say."""

import logging
import re
from pathlib import Path

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

_COUNTS = 256
_FRAMES = {(352, 1216), (370, 1224), (370, 1226), (374, 1238), (375, 1242), (376, 1241)}
_ITS_OWN = re.compile(r"(^|/|_sync_)(velodyne_raw|groundtruth_depth|proj_depth)[/_]")
_NAMED = re.compile(r"(?<![a-z])kitti(?![a-z])")
_REACH_M, _ROAD_M = 120, 8  # the scanner's range; and the lowest rows of a frame show the road nearer than this


def _place(path: Path) -> str:
    """The name with its last three folders: those above them say little about a file."""
    return "/".join(path.absolute().parts[-4:]).casefold()


def named_like_kitti(path: Path) -> bool:
    return bool(_ITS_OWN.search(_place(path)) or _NAMED.search(_place(path)))


def kitti_unit(counts: Array, path: Path | None) -> float | None:
    """Metres a count if these 16-bit values are KITTI's, and None if they are not. In doubt it raises InputError."""
    place, known = _place(path) if path else "", counts[(counts > 0) & (counts < 65535)]
    sized, named, own = counts.shape[:2] in _FRAMES, _NAMED.search(place), _ITS_OWN.search(place)
    if not known.size or not (sized or named or own):
        return None
    in_reach = known.max() <= _REACH_M * _COUNTS
    if in_reach and (own or (sized and named and known.min() < _ROAD_M * _COUNTS)):
        if not own:
            log.warning("%s is taken for KITTI's, at 256 counts a metre; --depth-scale states another unit", path)
        return 1 / _COUNTS
    if in_reach or own:
        raise InputError(
            f"{path or 'The depth array'} has {'the size' if sized else 'the name'} of KITTI's depth, and reaches "
            f"{known.max() / _COUNTS:.3g} m in KITTI's unit but {known.max() / 1000:.3g} m in millimetres; "
            "say which with --depth-scale 256 or --depth-scale 1000"
        )
    return None
