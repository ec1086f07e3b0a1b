"""A fitted scene, and its file. The format is in docs/formats.md."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from fewsplat.capture.photo import Distortion, Source, stem
from fewsplat.capture.settings import CaptureSettings
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.checksum import checksums
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.tensors import read_tensors, write_tensors
from fewsplat.scene import formats
from fewsplat.scene.gaussians import Gaussians
from fewsplat.scene.lighting.light import Component, Light, Lighting
from fewsplat.scene.lighting.relight import Relighter
from fewsplat.scene.motion import Motion
from fewsplat.scene.renderer import Render, Renderer, antialiased

FORMAT_VERSION = 1
SCENE_FILE = "scene.safetensors"


@dataclass(frozen=True, eq=False)
class Shot:
    """A photo that the scene was fitted to."""

    name: str
    camera: Camera  # refined; upright, undistorted and at the size of the fit
    distortion: Distortion = field(default_factory=Distortion)
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)  # the photo's red, green and blue over the scene's
    source: Source | None = None  # of which the size and orientation are saved

    @property
    def stem(self) -> str:
        return stem(self.name)


@dataclass(frozen=True, eq=False)
class Scene:
    gaussians: Gaussians
    shots: tuple[Shot, ...] = ()
    origin: Array = field(default_factory=lambda: np.zeros(3))  # float64; added to the means to reach the world
    unit: float = 1.0  # a typical distance from camera to surface
    solved: bool = False  # whether the cameras were solved rather than given
    backdrop: int = 0  # how many of the last Gaussians are a guessed backdrop, not a surface that was seen
    motion: Motion | None = None  # what moves; `gaussians` are then the still background
    lighting: Lighting | None = None  # `gaussians` then have the first photo's light baked in, and its sky

    @property
    def frames(self) -> int:
        return self.motion.frames.stop if self.motion else 1

    def at(self, frame: float) -> "Scene":
        """One instant, as a still scene. It may lie between two frames."""
        if not 0 <= frame <= self.frames - 1:
            remedy = (
                f"give 0 to {self.frames - 1}" if self.motion else "it is still, so give the folder of a moving fit"
            )
            raise InputError(f"--frame {frame} is not in the scene; {remedy}")
        if self.motion is None:
            return self
        self._notice_edits()
        instant = self._latest.get(frame)
        if instant is None:
            instant = replace(self, gaussians=self.motion.over(self.gaussians, frame), motion=None)
            self._latest.clear()
            self._latest[frame] = instant
        return instant

    def _notice_edits(self) -> None:
        """Drop the copies of the Gaussians, if their arrays were changed in place."""
        held, now = vars(self), checksums(vars(self.gaussians).values())
        if held.get("_checksums") != now:
            for name in "renderer", "relighter", "_latest":
                held.pop(name, None)
            held["_checksums"] = now

    @cached_property
    def _latest(self) -> dict[float, "Scene"]:
        """The instant last asked for, so that its renderer serves one camera after another."""
        return {}

    @property
    def cameras(self) -> dict[str, Camera]:
        """The shots' cameras, by stem."""
        return {shot.stem: shot.camera for shot in self.shots}

    @property
    def size(self) -> int:
        """The longest side among the shots, or the default `--size` if there are none."""
        return max((max(shot.camera.width, shot.camera.height) for shot in self.shots), default=CaptureSettings.size)

    @property
    def foreground(self) -> Gaussians:
        """The Gaussians without the backdrop."""
        return self.gaussians[: len(self.gaussians) - self.backdrop]

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.gaussians, near=0.01 * self.unit)

    @cached_property
    def relighter(self) -> Relighter:
        if self.lighting is None:
            raise InputError("This scene has one fixed light; fit it with --lighting outdoor to change that")
        return Relighter(self.gaussians, self.lighting, len(self.gaussians) - self.backdrop, self.unit)

    def light(self, light: Light | str | None = None) -> Light:
        """A shot's light, by stem; by default the first's."""
        lights = dict(zip(self.cameras, self.relighter.lighting.lights, strict=True))
        if not isinstance(light, Light | None) and light not in lights:
            raise InputError(
                f"--light {light} is no training photo and no file; give one, such as {self.shots[0].stem}"
            )
        return light if isinstance(light, Light) else lights[light or self.shots[0].stem]

    def baked(self, light: Light | str | None = None, component: Component | None = None) -> "Scene":
        """A plain scene that looks as this one does in a light, or like one component of it."""
        self._notice_edits()
        gaussians = self.relighter.baked(self.light(light), self.shots[0].camera.rebased(self.origin), component)
        return replace(self, gaussians=gaussians, backdrop=len(gaussians) - self.relighter.solid, lighting=None)

    def render(
        self, camera: Camera, frame: float = 0, *, light: Light | str | None = None, component: Component | None = None
    ) -> Render:
        """Colour, depth and alpha from a camera in the scene's world. The last two need lighting."""
        still, lit = self.at(frame), self.lighting or light or component
        still._notice_edits()
        draw = partial(still.relighter, light=self.light(light), component=component) if lit else still.renderer
        return antialiased(draw, camera.rebased(self.origin), (shot.camera for shot in self.shots))

    @expanding
    def export(self, path: str | Path, frame: float = 0) -> None:
        """Write the format that the end of the name stands for: see docs/exports.md."""
        formats.write(Path(path), self.at(frame))

    @expanding
    def save(self, path: str | Path) -> None:
        """Write everything to one `.safetensors` file."""
        if Path(path).suffix.lower() != ".safetensors":
            raise InputError(f"{path} would not load; give a name that ends in .safetensors, or use `export`")
        about = {"origin": self.origin.tolist(), "unit": self.unit, "solved": self.solved, "backdrop": self.backdrop}
        shots = [_shot_as_json(shot) for shot in self.shots]
        arrays = vars(self.gaussians) | (self.motion.arrays() if self.motion else {})
        arrays |= self.lighting.arrays() if self.lighting else {}
        write_tensors(Path(path), FORMAT_VERSION, arrays, about | {"shots": shots})

    @classmethod
    @expanding
    def load(cls, path: str | Path) -> Self:
        """Read a fit's folder, a saved scene, or a PLY, `.splat`, SPZ or SOG file."""
        path = Path(path)
        if path.is_dir():
            unbundled = (path / "meta.json").is_file() and not (path / SCENE_FILE).exists()
            path /= "meta.json" if unbundled else SCENE_FILE
        if not path.is_file():
            raise InputError(f"{path} does not exist; give the folder that `fewsplat fit` wrote, or a .ply")
        if path.suffix.lower() != ".safetensors":
            gaussians, origin = formats.read(path)
            return cls(gaussians, origin=origin, unit=_spread(gaussians))
        arrays, about = read_tensors(path, FORMAT_VERSION)
        try:
            gaussians = Gaussians(*(arrays[part.name] for part in fields(Gaussians)))
            shots = tuple(map(_shot_from_json, about["shots"]))
            return cls(
                gaussians,
                shots,
                np.array(about["origin"]),
                about["unit"],
                about["solved"],
                about["backdrop"],
                motion=Motion.of(arrays),
                lighting=Lighting.from_arrays(arrays),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a scene ({error!r}); give the {SCENE_FILE} of a fit") from error


def _spread(g: Gaussians) -> float:
    means = g.means.astype(np.float64)
    apart = np.median(np.linalg.norm(means - np.median(means, axis=0), axis=1))
    return float(max(apart, np.exp(np.median(g.log_scales.max(axis=1)))))


def _shot_as_json(shot: Shot) -> dict[str, Any]:
    camera = shot.camera.as_json()
    about = {"name": shot.name, "camera": camera, "distortion": vars(shot.distortion), "gain": shot.gain}
    if shot.source:
        about["source"] = {name: getattr(shot.source, name) for name in ("size", "orientation", "flipped")}
    return about


def _shot_from_json(shot: dict[str, Any]) -> Shot:
    camera = Camera(**shot["camera"])
    distortion = Distortion(shot["distortion"]["model"], tuple(shot["distortion"]["coefficients"]))
    source = Source(**shot["source"], distortion=distortion) if "source" in shot else None
    return Shot(shot["name"], camera, distortion, tuple(shot["gain"]), source)
