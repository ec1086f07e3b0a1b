"""Which photos are scored, and from which cameras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.folder import natural
from fewsplat.capture.load import list_views, load_capture
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.settings import CaptureSettings
from fewsplat.evaluate.cameras import camera_errors, carry
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.scene.scene import Scene, Shot


@dataclass(frozen=True, eq=False)
class Trial:
    photo: Photo
    starts: list[Camera]  # its camera in the scene's world or, if that is not known, guesses at it
    guessed: bool = False


def trials(
    scene: Scene, source: Path, views: Sequence[str], masks: Path | None
) -> tuple[list[Trial], dict[str, float]]:
    """The photos named, or else those not trained on; and the solved cameras' errors, where the input has true ones."""
    available = list_views(source)
    views = views or [stem for stem in available if stem not in scene.cameras]
    if not views:
        raise InputError(
            f"Every photo in {source} was trained on; name some with --views, or fit on fewer with --views"
        )
    return placed(
        scene,
        source,
        views,
        available,
        lambda stems: load_capture(source, CaptureSettings(tuple(stems), scene.size, masks=masks)),
    )


def placed(
    scene: Scene, source: Path, views: Sequence[str], available: Sequence[str], load: Callable[[Sequence[str]], Capture]
) -> tuple[list[Trial], dict[str, float]]:
    """As `trials`, for an input whose `available` stems `load` reads."""
    capture = load(views)
    if capture.posed and not scene.solved:
        return [Trial(photo, [scene.cameras.get(photo.stem, photo.camera)]) for photo in capture.photos], {}
    if not scene.shots:
        raise InputError(f"Neither {source} nor the scene has cameras; evaluate the fit's folder instead of its .ply")
    shots = {shot.stem: shot for shot in scene.shots if shot.stem in available}
    known = load(list(shots)).photos if shots else ()
    if not capture.posed or len(known) < 2:
        trained = tuple(_through(photo, shots[photo.stem]) for photo in known)
        return _located(scene, capture.photos, Capture(trained, posed=True)), {}

    # The scene's shape has absorbed any error in the solved lenses, so test cameras need the same error.
    true, solved = [photo.camera for photo in known], [shots[photo.stem].camera for photo in known]
    zoom = float(np.mean([s.fx / t.fx for s, t in zip(solved, true, strict=True)]))
    found = []
    for photo in capture.photos:
        camera = carry(photo.camera, true, solved)
        twins = [other.stem for other in known if np.array_equal(other.camera.intrinsics, camera.intrinsics)]
        if twins:
            photo = _through(photo, shots[photo.stem if photo.stem in shots else twins[0]])
        lens = photo.camera if twins else replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom)
        found.append(Trial(photo, [scene.cameras.get(photo.stem, lens.posed(camera.cam_from_world))]))
    return found, camera_errors(true, solved)


def _through(photo: Photo, shot: Shot) -> Photo:
    """The photo with a shot's camera, and undistorted as that shot was unless it already is."""
    if photo.source and photo.source.distortion.bends:
        return replace(photo, camera=shot.camera.resized(photo.camera.width, photo.camera.height))
    return with_camera(photo, shot.camera, shot.distortion)


def _located(scene: Scene, photos: Sequence[Photo], trained: Capture) -> list[Trial]:
    """Each photo starts from where matching puts it or, failing that, from the shots next to it by name."""
    from fewsplat.poses.locate import locate

    shots = {shot.stem: shot for shot in scene.shots}
    lenses = {(photo.device, photo.pixels.shape): shots[photo.stem] for photo in trained.photos}
    photos = [
        _through(photo, shot)
        if (shot := shots.get(photo.stem, lenses.get((photo.device, photo.pixels.shape))))
        else photo
        for photo in photos
    ]
    new = [photo for photo in photos if photo.stem not in shots]
    places = dict(zip(new, locate(new, trained), strict=True)) if new and len(trained.photos) > 1 else {}
    found = []
    for photo in photos:
        before = sum(natural(shot.name) < natural(photo.name) for shot in scene.shots)
        beside = [photo.camera.posed(s.camera.cam_from_world) for s in scene.shots[max(0, before - 1) : before + 1]]
        place = scene.cameras.get(photo.stem, places.get(photo))
        found.append(Trial(photo, [place] if place else beside, guessed=True))
    return found
