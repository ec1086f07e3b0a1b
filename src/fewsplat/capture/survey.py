"""What an input holds, found without decoding a picture."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.folder import VIDEO_SUFFIXES, Finder, child, find_photos, inputs, listed, photo_folder
from fewsplat.capture.given import Given
from fewsplat.capture.nerf import TRANSFORMS, read_poses_bounds, read_transforms
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

_ACCEPTED = (
    "give a folder of photos (JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP), directly or in images/, "
    "or one video (MP4, MOV, MKV, WebM, AVI, MTS)"
)


@dataclass(frozen=True)
class Survey:
    photos: dict[str, Path] = field(default_factory=dict)  # by name, with or without a camera
    video: Path | None = None
    camera_file: Path | None = None
    cameras: dict[str, Given] = field(default_factory=dict)  # by the name of the photo or frame
    absent: tuple[str, ...] = ()  # named in the camera file, but not found


def survey(root: Path, unposed: bool) -> Survey:
    if root.is_file() and root.suffix.lower() in VIDEO_SUFFIXES:
        return Survey(video=root)
    if not root.is_dir():
        cause = "is not a folder or a video" if root.exists() else "does not exist"
        raise InputError(f"{root} {cause}; {_ACCEPTED}")
    videos = inputs(root, VIDEO_SUFFIXES)
    if videos and (inputs(root) or photo_folder(root) != root):
        log.warning("Left out %s: photos come first; to use a video, give its path", listed(v.name for v in videos))
        videos = []
    if len(videos) > 1:
        raise InputError(
            f"{root} holds {len(videos)} videos ({listed(video.name for video in videos)}), which "
            "are a recording by several cameras; give one video, or a folder of photos"
        )
    if videos:
        model = None if unposed else find_model(root)
        cameras = {given.name: given for given in read_model(model)} if model else {}
        return Survey(video=videos[0], camera_file=model, cameras=cameras)

    photos, unmatched = find_photos(root), None
    for camera_file, read in () if unposed else _camera_files(root, list(photos)):
        found = _match(root, photos, camera_file, read(camera_file))
        if found.cameras:
            return found
        unmatched = unmatched or found  # LLFF renames its small photos, so only its second camera file fits them
    if not photos:
        raise InputError(f"{root} holds no photos; {_ACCEPTED}")
    if unmatched:
        raise InputError(
            f"{unmatched.camera_file} names {listed(unmatched.absent, 3) or 'no photos'}, but {root} holds "
            f"{listed(photos, 3)}; give the photos it was made from, or pass --unposed"
        )
    folders = sorted({PurePosixPath(name).parent.as_posix() for name in photos})
    if len(folders) > 1 and photo_folder(root) == root:
        raise InputError(
            f"{root} holds several folders of photos ({listed(folders)}); give one of them, or move the "
            "photos of a still scene into images/"
        )
    return Survey(photos)


def _camera_files(root: Path, names: list[str]) -> Iterator[tuple[Path, Callable[[Path], list[Given]]]]:
    if model := find_model(root):
        yield model, read_model
    for name in TRANSFORMS:
        if (path := child(root, name)).is_file():
            yield path, read_transforms
    if names and (path := child(root, "poses_bounds.npy")).is_file():
        yield path, lambda path: read_poses_bounds(path, names)


def _match(root: Path, photos: dict[str, Path], camera_file: Path, givens: list[Given]) -> Survey:
    folder = photo_folder(root)
    finder = Finder(folder, root, *{path.parent for path in list(photos.values())[:1]})
    photos, absent = dict(photos), []
    cameras: dict[str, Given] = {}
    for given in givens:
        path = finder.find(given.name)
        if path is None:
            absent.append(given.name)
            continue
        tidy = Path(os.path.normpath(path.absolute()))
        bases = (Path(os.path.normpath(base.absolute())) for base in (folder, root, tidy.parent))
        name = next(tidy.relative_to(base).as_posix() for base in bases if tidy.is_relative_to(base))
        if name in cameras:
            raise InputError(
                f"{camera_file} has two cameras for {name}: {cameras[name].name}, {given.name}; remove one"
            )
        photos[name], cameras[name] = path, given
    return Survey(photos, None, camera_file, cameras, tuple(absent))
