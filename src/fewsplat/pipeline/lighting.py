"""What the commands do with a scene's lighting."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.colmap import read_views
from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.decode import read_photo, same_shape
from fewsplat.capture.photo import Photo, stem
from fewsplat.capture.place import place
from fewsplat.evaluate.metrics import psnr
from fewsplat.evaluate.worlds import into_scene
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.options import LightOptions
from fewsplat.runtime.errors import InputError
from fewsplat.scene.lighting.light import COMPONENTS, Light
from fewsplat.scene.lighting.shading import DIRECTION, SKY, SUN
from fewsplat.scene.scene import Scene
from fewsplat.train.lighting.new_light import fit_light

_SAME_LIGHT = 1.5  # dB by which a light fitted anew may beat a training photo's own


def chosen_light(scene: Scene, options: LightOptions, cameras: str | Path | None) -> Light | None:
    """The light that the options ask for; None if they ask for nothing."""
    if options == LightOptions():
        return None
    light = scene.light() if options.light is None else _light_of(scene, options.light, cameras)
    if options.to_light is not None:
        other = _light_of(scene, options.to_light, cameras)
        light = light.blended(other, 0.5 if options.blend is None else options.blend)
    return light if options.sun is None else scene.relighter.lighting.with_sun(light, *options.sun)


def _light_of(scene: Scene, name: str | Path, cameras: str | Path | None) -> Light:
    """A training photo's, by stem or file; or that of another file, whose camera is in `cameras`."""
    path = Path(name)
    if str(name) in scene.cameras:
        return scene.light(str(name))
    if not (scene.lighting and path.is_file()):
        return scene.light(path.stem if path.stem in scene.cameras else str(name))
    photo = _placed(scene, path, cameras)
    fitted = fit_light(scene, photo)
    if path.stem not in scene.cameras:
        return fitted
    # The name may be an edited copy's, or another day's. A training photo's own light has its shadows and its sky.
    own, new = (
        psnr(scene.render(photo.camera, light=light).pixels, photo.pixels, photo.mask) for light in (path.stem, fitted)
    )
    return scene.light(path.stem) if own > new - _SAME_LIGHT else fitted


def _placed(scene: Scene, path: Path, cameras: str | Path | None) -> Photo:
    """The photo with its camera from the model or, failing that, from the shot of its name."""
    model = find_model(Path(cameras)) if cameras else None
    given = [image for image in (read_model(model) if model else ()) if stem(image.name) == path.stem]
    shot = next((shot for shot in scene.shots if shot.stem == path.stem), None)
    photo = read_photo(path, path.name, scene.size)
    if model and given:
        photo = place([photo], {photo.name: given[0]}, model)[0]
        return replace(photo, camera=into_scene(scene, read_views(model.parent))(photo.camera))
    if shot and same_shape((shot.camera.width, shot.camera.height), (photo.camera.width, photo.camera.height)):
        return with_camera(photo, shot.camera, shot.distortion)
    raise InputError(
        f"{path} was not trained on, so its light needs its camera; "
        f"pass --cameras with a COLMAP model that has an image named {path.stem}"
    )


def component_pictures(scene: Scene, index: int) -> dict[str, Array]:
    """The four components from one shot's camera, in its light."""
    shot = scene.shots[index]
    names = COMPONENTS if scene.lighting else ()
    return {name: scene.render(shot.camera, light=shot.stem, component=name).pixels for name in names}


def light_facts(scene: Scene, index: int) -> dict[str, Any]:
    """For a photo's entry in report.json."""
    if scene.lighting is None or scene.lighting.weights is not None:
        return {}
    values = scene.lighting.lights[index].values
    azimuth, elevation = (round(float(a), 1) for a in scene.lighting.compass.angles(values[DIRECTION]))
    sun, sky = (values[part].round(3).tolist() for part in (SUN, SKY))
    return {"light": {"azimuth": azimuth, "elevation": elevation, "sun": sun, "sky": sky}}
