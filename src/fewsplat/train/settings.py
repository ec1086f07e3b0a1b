"""Options of the training stage."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrainSettings:
    steps: int | None = None
    """Training steps. By default the count follows the number of photos and --quality."""
    seed: int = 0
    """Seed of every random choice."""
    sh_degree: Literal[0, 1, 2, 3] | None = None
    """Degree of view-dependent colour. By default it follows the number of photos."""
    lighting: Literal["none", "outdoor", "unconstrained"] = "none"
    """For photos from different days: split colour into reflectance and light. Choose outdoor."""
    refine_poses: bool = True
    """Refine the cameras along with the Gaussians."""
    exposure: bool = True
    """Fit each photo's exposure and white balance."""
    depth_loss: bool = True
    """Hold the rendered depth to verified depth."""
    densify: bool | None = None
    """Add Gaussians where detail is lacking. By default with many photos, motion or lighting."""
    prune: bool = True
    """Remove Gaussians that keep contradicting verified depth."""
    backdrop: bool = True
    """Put soft Gaussians behind and around the scene, so that new views show no holes or black borders."""
