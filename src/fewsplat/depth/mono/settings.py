"""Options of the stage that merges monocular priors with stereo. They exist for the ablation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MergeSettings:
    stereo: bool = True
    """Keep stereo's depth. Without this, stereo only aligns the monocular prior, which is then used alone."""
    align: bool = True
    """Fit each monocular map to stereo. Without this, it gets only the scene's median depth."""
    verify: bool = True
    """Use a monocular prior only as far as it agrees with stereo. Without this, all of it is trusted."""
    graph: bool = True
    """Refine points and normals across views (MoRe) where there is a monocular prior."""
    stereo_graph: bool = False
    """Refine them also when there is no monocular prior."""
