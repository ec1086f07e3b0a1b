"""An input folder or video to a Capture."""

import logging
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture import video
from fewsplat.capture.colmap_files import other_models, read_points
from fewsplat.capture.decode import MIN_SIDE, read_photo
from fewsplat.capture.folder import Finder, child, listed, meant_by, natural, require_distinct_stems, warn_of_unused
from fewsplat.capture.masks import find_masks, with_mask
from fewsplat.capture.photo import Capture, Distortion, Photo, Source, stem
from fewsplat.capture.place import place
from fewsplat.capture.settings import CaptureSettings
from fewsplat.capture.survey import Survey, survey
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.kept import kept
from fewsplat.runtime.memory import require_room
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded

log = logging.getLogger(__name__)

MAX_PHOTOS = 300
_NOTABLY_LARGE = 24_000_000
_PARTS = Photo, Source, Camera, Distortion

Run = Callable[[str, Sequence[object], Callable[[], Any], Sequence[type]], Any]
"""Runs a slow step, or recalls its result. It is given a name, all that the step reads, the step, and its `kinds`."""


def _afresh(name: str, inputs: Sequence[object], step: Callable[[], Any], kinds: Sequence[type]) -> Any:
    return step()


def load_capture(
    path: Path, settings: CaptureSettings, run: Run = _afresh, cost: Callable[[Sized], float] = lambda _: 3
) -> Capture:
    """The chosen photos at working size, in natural order, with their cameras if the input has any.

    `cost` gives the bytes that a pixel will take among so many photos. Reading stops once they would not fit in memory.
    """
    root = Path(path)
    if settings.size < MIN_SIDE:
        raise InputError(f"--size {settings.size} is too small; give at least {MIN_SIDE}")
    with _accessing(root):
        found = survey(root, settings.unposed)
        names = _thinned(_names(root, found, settings.views, run), root)
        require_distinct_stems(names, root)
        masks = _mask_files(root, found, names, settings.masks)
    inputs = [settings.size, *(part for n in names for part in (n, found.video or found.photos[n], masks.get(n)))]
    read = partial(_read, found, names, masks, settings.size, cost(names))
    photos = _unmasked(run("photos", inputs, read, _PARTS), root)
    if found.camera_file is None:
        return Capture(tuple(photos), posed=False)
    has_points = not settings.views and found.camera_file.stem.lower() == "images"
    points = read_points(found.camera_file) if has_points else None
    return Capture(tuple(place(photos, found.cameras, found.camera_file)), posed=True, points=points)


def list_views(path: Path, unposed: bool = False) -> list[str]:
    """The stems that `load_capture` chooses from when no views are named."""
    with _accessing(Path(path)):
        found = survey(Path(path), unposed)
        return [stem(name) for name in sorted(_available(found), key=natural)]


@contextmanager
def _accessing(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or root} cannot be read ({error.strerror}); check the path and its permissions"
        ) from error


def _available(found: Survey, run: Run = _afresh) -> list[str]:
    if found.camera_file is None and found.video:
        return list(map(video.frame_name, run("frames", [found.video], partial(video.choose_frames, found.video), ())))
    return list(found.cameras if found.camera_file else found.photos)


def _names(root: Path, found: Survey, views: tuple[str, ...], run: Run) -> list[str]:
    if not views:
        if found.absent:
            log.warning("Left out %s: named in %s, but not found", listed(found.absent), found.camera_file)
        if found.camera_file and (extra := [name for name in found.photos if name not in found.cameras]):
            log.warning(
                "Left out %s: no camera in %s; --unposed solves cameras for all", listed(extra), found.camera_file
            )
            if others := other_models(found.camera_file):
                log.warning("COLMAP also made %s, which may have them; to use one, rename it sparse/0", listed(others))
        if not (found.camera_file or found.video):
            warn_of_unused(root, found.photos.values())
        return sorted(_available(found, run), key=natural)
    if found.video and not found.camera_file:
        return [video.frame_name(index) for index in sorted({video.frame_index(v, found.video) for v in views})]
    names = set()
    for view in views:
        meant = meant_by(view, found.photos or found.cameras, root)
        usable = [name for name in meant if name in found.cameras or not found.camera_file]
        if not usable:
            raise InputError(
                f"--views: {meant[0]} has no camera in {found.camera_file}; leave it out, or pass --unposed"
            )
        names.update(usable)
    return sorted(names, key=natural)


def _thinned(names: list[str], root: Path) -> list[str]:
    """Photos are named in the order of shooting, so an even share of them still goes all the way round."""
    if len(names) <= MAX_PHOTOS:
        return names
    log.warning(
        "Using %d of the %d photos of %s, evenly spaced by name; --views chooses others", MAX_PHOTOS, len(names), root
    )
    return [names[i] for i in np.linspace(0, len(names) - 1, MAX_PHOTOS).round().astype(int)]


def _mask_files(root: Path, found: Survey, names: list[str], folder: Path | None) -> dict[str, Path]:
    if folder is not None:
        masks = find_masks(names, root, folder)
        if any(name in found.photos and path.samefile(found.photos[name]) for name, path in masks.items()):
            raise InputError(f"--masks {folder} holds the photos themselves; give the folder of masks")
        return masks
    masks, finder = {}, Finder(child(root, "masks"), root)
    for name in names:
        if name in found.cameras and (mask := found.cameras[name].mask):
            if (path := finder.find(mask)) is None or path == found.photos.get(name):
                raise InputError(f"{mask}, the mask_path in {found.camera_file}, is missing; restore or remove it")
            masks[name] = path
    return masks or find_masks(names, root, None)


def _read(found: Survey, names: list[str], masks: dict[str, Path], size: int, bytes_each: float) -> list[Photo]:
    def gathered(coming: Iterator[Photo], label: str) -> list[Photo]:
        photos = []
        for photo in track(coming, label, len(names)):
            photos.append(photo)
            require_room([each.pixels.shape for each in photos], len(names), bytes_each)
        return photos

    if found.video:
        frames = kept(partial(video.read_frames, found.video, cap=size), names, *_PARTS)
        return [with_mask(photo, masks.get(photo.name)) for photo in gathered(frames, "Reading frames")]

    def read(name: str) -> Photo:
        return with_mask(read_photo(found.photos[name], name, size), masks.get(name))

    photos = gathered(kept(partial(threaded, read, most=8), names, *_PARTS), "Reading photos")
    if large := [p.name for p in photos if p.source and p.source.size[0] * p.source.size[1] > _NOTABLY_LARGE]:
        log.warning("Resized %s to a long side of at most %d pixels; --size sets it", listed(large), size)
    return photos


def _unmasked(photos: list[Photo], root: Path) -> list[Photo]:
    """The photos of which something is left."""
    empty = [photo.name for photo in photos if photo.mask is not None and not photo.mask.any()]
    if len(empty) == len(photos):
        source = photos[0].source
        where = source.mask_path.parent if source and source.mask_path else root
        raise InputError(
            f"Every mask in {where} hides its whole photo; black or transparent is ignored, so make what "
            "should be kept white and opaque"
        )
    if empty:
        log.warning("Left out %s: wholly masked or transparent", listed(empty))
    return [photo for photo in photos if photo.name not in empty]
