"""The commands' options: the settings of the stages that each one runs, side by side."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.settings import DepthSettings
from fewsplat.poses.settings import PoseSettings
from fewsplat.runtime.errors import InputError
from fewsplat.train.motion.settings import MotionSettings
from fewsplat.train.settings import TrainSettings

PRESETS = {"draft": (256, 0.5), "good": (512, 1.0), "best": (1024, 2.0)}
"""For each quality: the long side in pixels, and a factor on the number of steps."""
MAX_SIZE = 4096


def view_names(views: Iterable[object] | None) -> tuple[str, ...]:
    """One name or several, as Python callers give them."""
    return () if views is None else (views,) if isinstance(views, str) else tuple(map(str, views))


@dataclass(frozen=True)
class DepthOptions(SensorSettings, DepthSettings, PoseSettings, CaptureSettings):
    size: int | None = None  # type: ignore[assignment]  # the preset's, once constructed
    """The most pixels along a photo's long side. By default 256, 512 or 1024, by --quality."""
    quality: Literal["draft", "good", "best"] = "good"
    """Presets the size and the number of steps."""
    device: Literal["auto", "cpu", "cuda"] = field(default="auto", repr=False)
    """Where to compute; auto takes an NVIDIA card if there is one."""
    mono: str | None = None
    """A depth model's hub name or folder, a folder of its maps, or none. By default Depth Anything V2 Small."""
    sensor_depth: Path | None = None
    """A folder of sensor depth (a.png, a.npy or a.bin for a.jpg). By default, what transforms.json names."""
    seed: int = 0
    """Seed of every random choice."""
    ray: str | None = field(default=None, repr=False)  # digests are of the repr, and results do not depend on this
    """The address of a running Ray cluster to spread the work over, as HOST:PORT or auto."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # numpy's numbers, as plain ones
            object.__setattr__(self, name, value.item() if hasattr(value, "item") and not value.shape else value)
        object.__setattr__(self, "device", str(self.device))
        if self.quality not in PRESETS:
            raise InputError(f"--quality {self.quality} is unknown; choose draft, good or best")
        if self.seed < 0:
            raise InputError(f"--seed {self.seed} is negative; give 0 or more")
        if self.size is None:
            object.__setattr__(self, "size", PRESETS[self.quality][0])
        elif self.size > MAX_SIZE:
            raise InputError(f"--size {self.size} is over the limit; give at most {MAX_SIZE}")
        object.__setattr__(self, "views", view_names(self.views))


@dataclass(frozen=True)
class FitOptions(MotionSettings, TrainSettings, DepthOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is not None and self.steps < 0:
            raise InputError(f"--steps {self.steps} is negative; give 0 or more")
        if self.keyframe_gap is not None and not 1 <= self.keyframe_gap <= 12:
            raise InputError(f"--keyframe-gap {self.keyframe_gap} cannot be used; give 1 to 12")
        if self.lighting not in ("none", "outdoor", "unconstrained"):
            raise InputError(f"--lighting {self.lighting} is unknown; choose none, outdoor or unconstrained")
        if self.sh_degree not in (None, 0, 1, 2, 3):
            raise InputError(f"--sh-degree {self.sh_degree} is unknown; choose 0 to 3")


@dataclass(frozen=True, kw_only=True)
class LightOptions:
    light: str | Path | None = None
    """Show the light of this training photo, or of a new photo whose stem is in --cameras."""
    to_light: str | Path | None = None
    """A second photo, whose light is blended in."""
    blend: float | None = None
    """How far to go towards --to-light, from 0 to 1. By default half way."""
    sun: tuple[float, float] | None = None
    """Move the sun: degrees to the right of where the first photo looks, and above the horizon."""
    component: Literal["reflectance", "visibility", "sun", "sky"] | None = None
    """Show one part of the colour alone."""

    def __post_init__(self) -> None:
        if self.blend is not None and not (0 <= self.blend <= 1 and self.to_light):
            raise InputError(f"--blend {self.blend} cannot be used; give 0 to 1, along with --to-light")
        object.__setattr__(self, "sun", None if self.sun is None else tuple(self.sun))
