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
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.scene.scene import Scene, Shot


@dataclass(frozen=True, eq=False)
class Trial:
    photo: Photo
    starts: list[Camera]  # its camera in the scene's world or, if that is not known, guesses at it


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
    size = max(
        (max(shot.camera.width, shot.camera.height) for shot in scene.shots), default=CaptureSettings.size
    )
    return placed(
        scene,
        source,
        views,
        available,
        lambda stems: load_capture(source, CaptureSettings(tuple(stems), size, masks=masks)),
    )


def placed(
    scene: Scene,
    source: Path,
    views: Sequence[str],
    available: Sequence[str],
    load: Callable[[Sequence[str]], Capture],
) -> tuple[list[Trial], dict[str, float]]:
    """As `trials`, for an input whose `available` stems `load` reads."""
    capture = load(views)
    if capture.posed and not scene.solved:
        return [Trial(photo, [scene.cameras.get(photo.stem, photo.camera)]) for photo in capture.photos], {}
    if not scene.shots:
        raise InputError(
            f"Neither {source} nor the scene has cameras; evaluate the fit's folder instead of its .ply"
        )
    shots = {shot.stem: shot for shot in scene.shots if shot.stem in available}
    if not capture.posed or len(shots) < 2:
        return [_unposed(scene, photo) for photo in capture.photos], {}

    known = load(list(shots)).photos
    true, solved = [photo.camera for photo in known], [shots[photo.stem].camera for photo in known]
    # The scene's shape has absorbed any error in its focal length, so test cameras need the same error.
    zoom = float(np.mean([s.fx / t.fx for s, t in zip(solved, true, strict=True)]))
    found = []
    for photo in capture.photos:
        camera = replace(
            carry(photo.camera, true, solved), fx=photo.camera.fx * zoom, fy=photo.camera.fy * zoom
        )
        found.append(Trial(photo, [scene.cameras.get(photo.stem, camera)]))
    return found, camera_errors(true, solved)


def _unposed(scene: Scene, photo: Photo) -> Trial:
    """Start from the shots next to it by name and from the one that looks most like it, with the nearest's lens."""
    shape = photo.camera.width, photo.camera.height
    alike = [shot for shot in scene.shots if (shot.camera.width, shot.camera.height) == shape]
    before = [shot for shot in scene.shots if natural(shot.name) <= natural(photo.name)]
    near: list[Shot] = [*before[-1:], *scene.shots[len(before) :][:1]]
    lens = next((shot for shot in near + alike if shot in alike), None)
    if lens and not (photo.source and photo.source.distortion.bends):
        photo = with_camera(photo, lens.camera, lens.distortion)
    if photo.stem in scene.cameras:
        return Trial(photo, [scene.cameras[photo.stem]])
    cameras = [photo.camera.posed(shot.camera.cam_from_world) for shot in (*near, *scene.shots)]
    likest = max(
        cameras[len(near) :], key=lambda camera: psnr(scene.render(camera).pixels, photo.pixels, photo.mask)
    )
    return Trial(photo, [*cameras[: len(near)], likest])
