"""Which files in a folder are the photos, and what they are called."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from fewsplat.capture.photo import stem
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.ledger import Ledger

log = logging.getLogger(__name__)

_JPEGS = ".jpg", ".jpeg", ".jfif"
_RAWS = ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"
PHOTO_SUFFIXES = (*_JPEGS, ".png", ".heic", ".heif", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts")
_NOT_PHOTO_FOLDERS = ("masks", "mask", "depth", "depths", "trust", "sparse", "__macosx", "@eadir")
_MAP_SUFFIXES = ".png", ".tif", ".tiff", ".pgm"
_MAP_WORD = r"(?<![a-z])(depth|disp|disparity|mask|normals?|conf|confidence)(?![a-z])"
_OUTPUT_FILES = ("scene.safetensors", "report.json", "metrics.json", "points.ply")


def folded(name: str) -> str:
    """Equal for spellings that macOS or Windows take for the same name."""
    return unicodedata.normalize("NFC", name).casefold()


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which 2 comes before 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", folded(name)))], name


def listed(names: Iterable[object], most: int = 6) -> str:
    """Names for a one-line message."""
    names = list(names)
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order and without hidden files."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted((path for path in paths if not path.name.startswith(".")), key=lambda path: natural(path.name))


def files(folder: Path, suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and not path.is_dir()]


def inputs(folder: Path, suffixes: tuple[str, ...] = PHOTO_SUFFIXES) -> list[Path]:
    """`files`, less the maps and the results that fewsplat wrote among them."""
    ledger, paths = Ledger(folder), files(folder, suffixes)
    maps = set(maps_among(paths))
    return [path for path in paths if not (path in maps or ledger.ours(path.name))]


def maps_among(paths: Sequence[Path]) -> list[Path]:
    """The depth maps, masks and the like of the other pictures in a folder, known by their names."""

    def subject(path: Path) -> str:
        return re.sub(rf"{_MAP_WORD}|colou?r|rgb|frame|image|img|[\W_]", "", folded(path.stem))

    exact = [path for path in paths if path.suffix.lower() in _MAP_SUFFIXES]
    worded = {path for path in exact if re.search(_MAP_WORD, folded(path.stem))}
    subjects = {subject(path) for path in paths if path not in worded} if worded else set()
    names = {path.name for path in paths}
    return [path for path in exact if path.stem in names or (path in worded and subject(path) in subjects)]


def child(folder: Path, *parts: str) -> Path:
    """`folder / parts`, spelt as on disk if it exists in another letter case or Unicode form."""
    for part in parts:
        exact = folder / part
        folder = (
            exact if exact.exists() else next((p for p in entries(folder) if folded(p.name) == folded(part)), exact)
        )
    return folder


def photo_folder(root: Path) -> Path:
    """images/, or else the largest of LLFF's images_2, images_4, ..., or else the root itself."""
    folders = [p for p in entries(root) if re.fullmatch(r"images(_\d+)?", folded(p.name))]
    if with_photos := next((folder for folder in folders if next(_walk(folder), None)), None):
        return with_photos
    with_renders = next(filter(files, folders), None)
    return with_renders if with_renders and not inputs(root) else root


def find_photos(root: Path) -> dict[str, Path]:
    """Photos by name. Subfolders count inside images/, or where the root holds no photo itself.

    Renders count only where there is nothing else.
    """
    folder = photo_folder(root)
    paths = inputs(folder)
    if folder != root or not paths:
        stems = {path.stem for path in paths}
        for subfolder in subfolders(folder):
            nested = list(_walk(subfolder))
            if nested and {path.stem for path in nested} <= stems:
                log.warning("Left out %s: it repeats the names of the photos beside it", subfolder)
            else:
                paths += nested
    return {path.relative_to(folder).as_posix(): path for path in paths or files(folder)}


def warn_of_unused(root: Path, photos: Collection[Path]) -> None:
    """Name the pictures near `photos` that are not among them, and are no copies by their names."""
    stems, folders = {path.stem for path in photos}, {path.parent for path in photos}
    if raws := [path.name for folder in sorted(folders) for path in files(folder, _RAWS) if path.stem not in stems]:
        log.warning("Left out %s: raw files are not read; export them as JPEG", listed(raws))
    if maps := [path.name for folder in sorted(folders) for path in maps_among(files(folder))]:
        log.warning("Left out %s: maps of other photos; --masks and --sensor-depth take folders of them", listed(maps))
    others = {path.parent for path in _walk(root) if path.stem not in stems} - folders
    if others:
        log.warning("Left out the photos in %s; to use a folder, give its path", listed(sorted(others)))


def subfolders(folder: Path) -> Iterator[Path]:
    """Those that may hold input. An output that has lost its ledger is known by its files, and passed over whole."""
    results = Ledger(folder).names
    for path in entries(folder):
        wanted = path.is_dir() and folded(path.name) not in _NOT_PHOTO_FOLDERS and path.name not in results
        if wanted and (Ledger(path).names or not any((path / name).exists() for name in _OUTPUT_FILES)):
            yield path


def _walk(folder: Path, depth: int = 3) -> Iterator[Path]:
    yield from inputs(folder)
    for subfolder in subfolders(folder) if depth else ():
        yield from _walk(subfolder, depth - 1)


class Finder:
    """Finds the picture that a name means, though its letter case, suffix or folder has changed since."""

    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._listings: dict[tuple[Path, PurePosixPath], dict[str, Path]] = {}

    def find(self, *names: str) -> Path | None:
        """The picture for the first of `names`, which share a folder, or failing that one of their stems."""
        parent = PurePosixPath(names[0]).parent
        keys = [PurePosixPath(name).name for name in names]
        keys += [*map(folded, keys), folded(stem(names[-1]))]
        places = [(folder, parent) for folder in self._folders] + [(self._folders[0], PurePosixPath())]
        return next((found for place in places for key in keys if (found := self._listing(place).get(key))), None)

    def _listing(self, place: tuple[Path, PurePosixPath]) -> dict[str, Path]:
        if place not in self._listings:
            paths = files(child(place[0], *place[1].parts))
            self._listings[place] = (
                {folded(path.stem): path for path in paths}
                | {folded(path.name): path for path in paths}
                | {path.name: path for path in paths}
            )
        return self._listings[place]


def meant_by(view: str, names: Collection[str], where: Path) -> list[str]:
    """The names that `view` can mean: by full name, or else by file name or stem."""
    if view in names:
        return [view]
    for spelling in (str, folded):
        if found := [n for n in names if spelling(view) in map(spelling, (n, PurePosixPath(n).name, stem(n)))]:
            return found
    raise InputError(f"--views: {where} has no photo {view}; it has {listed(map(stem, names))}")


def require_distinct_stems(names: Iterable[str], where: Path) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if stem(name) in seen:
            raise InputError(
                f"{seen[stem(name)]} and {name} in {where} share the stem {stem(name)}, which names their "
                "results; rename or leave out one"
            )
        seen[stem(name)] = name
