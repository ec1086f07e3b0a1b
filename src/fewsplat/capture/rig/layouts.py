"""Which inputs hold several cameras, and where each one's frames are."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.folder import (
    VIDEO_SUFFIXES,
    child,
    files,
    folded,
    inputs,
    maps_among,
    natural,
    photo_folder,
    subfolders,
)
from fewsplat.capture.nerf import TRANSFORMS
from fewsplat.capture.photo import stem
from fewsplat.capture.rig.feeds import Feed, numbered_alike

TECHNICOLOR = "cameras_parameters.txt"


def find_feeds(root: Path) -> list[Feed]:
    """The cameras of a recording, in natural order; none if `root` is some other input."""
    with suppress(OSError):
        framed, filed = _frame_folders(root), _filed_videos(root)
        found = _videos(root) or _technicolor(root) or _folders(root, framed) or filed
        feeds = _completed(found, [*filed, *(feed for feed in framed if len(feed.pictures) > 1)])
        return feeds if len(feeds) > 1 else []
    return []


def _videos(root: Path) -> list[Feed]:
    paths = inputs(root, VIDEO_SUFFIXES) or inputs(child(root, "videos"), VIDEO_SUFFIXES)
    if not paths or _live_photos(paths, root):
        return []
    # Photos beside videos come first, unless they are too few to be the subject.
    return [Feed(path.name, path) for path in paths] if _photos_beside(paths, root) <= len(paths) else []


def _live_photos(videos: Sequence[Path], root: Path) -> bool:
    stills = {path.with_suffix("") for path in inputs(root)}
    return all(path.suffix.lower() == ".mov" and path.with_suffix("") in stills for path in videos)


def _filed_videos(root: Path) -> list[Feed]:
    """A folder for each camera, with one video in it."""
    folders = [*_camera_folders(root), *_camera_folders(child(root, "videos"))]
    clips = ((folder, inputs(folder, VIDEO_SUFFIXES)) for folder in folders)
    feeds = [Feed(f.name, paths[0]) for f, paths in clips if len(paths) == 1 and _photos_beside(paths, f) <= 1]
    return feeds if feeds and photo_folder(root) == root and _photos_beside([], root) <= len(feeds) else []


def _photos_beside(videos: Sequence[Path], root: Path) -> int:
    """Thumbnails aside. A photo with the name of a MOV counts, as that is how a Live Photo is saved."""
    thumbnails = {path.stem for path in videos if path.suffix.lower() != ".mov"}
    return sum(path.stem not in thumbnails for path in inputs(photo_folder(root)))


def _completed(feeds: list[Feed], others: Sequence[Feed]) -> list[Feed]:
    """With the cameras among `others`, which are saved in another form. Only their names tell them from the rest."""
    stems, patterns = [natural(feed.stem)[0] for feed in feeds], {_pattern(feed.stem) for feed in feeds}
    more = [feed for feed in others if natural(feed.stem)[0] not in stems and _pattern(feed.stem) in patterns]
    return sorted(feeds + more, key=lambda feed: natural(feed.name))


def _technicolor(root: Path) -> list[Feed]:
    """All frames lie in one folder, named Scene_undist_FRAME_CAMERA."""
    cameras = defaultdict(list)
    for path in files(root) if child(root, TECHNICOLOR).is_file() else ():
        if match := re.fullmatch(r".*_\d+_(\d+)", path.stem):
            cameras[match[1]].append(path)
    return [Feed(name, root, tuple(cameras[name])) for name in sorted(cameras, key=natural)]


def _folders(root: Path, feeds: list[Feed]) -> list[Feed]:
    """The folders of frames, if they are a rig's."""
    folder = photo_folder(root)
    if len(feeds) < 2 or len(inputs(folder)) > 1 or any(child(root, name).exists() for name in TRANSFORMS):
        return []
    if model := find_model(root):
        # A still scene's model has a camera for each photo; a rig's has one for each folder.
        named = {stem(given.name.split("/")[0]) for given in read_model(model) if "/" not in given.name}
        return (
            [feed for feed in feeds if feed.stem in named or len(feed.pictures) > 1]
            if named & {feed.stem for feed in feeds}
            else []
        )
    feeds = [feed for feed in feeds if len(feed.pictures) > 1]
    calibrated = files(root, (".yml", ".toml"))
    return feeds if len(feeds) > 1 and (calibrated or numbered_alike(feeds)) else []


def _frame_folders(root: Path) -> list[Feed]:
    return [
        _frames(path, found) for path in _camera_folders(photo_folder(root)) if (found := inputs(photo_folder(path)))
    ]


def _camera_folders(folder: Path) -> list[Path]:
    """One with cameras of its own is a scene."""
    scene = "sparse", "poses_bounds.npy", *TRANSFORMS
    return [path for path in subfolders(folder) if not any((path / name).exists() for name in scene)]


def _frames(folder: Path, pictures: Sequence[Path]) -> Feed:
    """Without maps, and the few pictures that are named unlike the rest, or that repeat a frame in another format."""
    usual, suffix = Counter((_pattern(path.stem), path.suffix) for path in pictures).most_common(1)[0][0]
    stems = {path.stem for path in pictures if path.suffix == suffix}
    odd = {p for p in pictures if _pattern(p.stem) != usual or (p.suffix != suffix and p.stem in stems)}
    odd = odd if 4 * len(odd) <= len(pictures) else set()
    strays = *sorted(odd), *maps_among(files(pictures[0].parent))
    return Feed(folder.name, folder, tuple(p for p in pictures if p not in odd), strays)


def _pattern(name: str) -> str:
    """Equal for names that differ only in their numbers."""
    return re.sub(r"\d+", "0", folded(name))
