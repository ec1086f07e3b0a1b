"""The capture stage's settings."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CaptureSettings:
    views: tuple[str, ...] = ()
    """Use only these photos, named by stem or file name. By default, all of them."""
    size: int = 512
    """The most pixels along a photo's long side; larger photos are shrunk."""
    unposed: bool = False
    """Ignore any cameras that came with the photos, and solve them."""
    masks: Path | None = None
    """A folder with a mask for each photo (a.png or a.jpg.png), black where it is to be ignored."""
