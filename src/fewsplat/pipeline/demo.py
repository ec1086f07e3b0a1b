"""`fewsplat demo`: the calibrated Middlebury pair that scikit-image ships, to a splat and a fly-through."""

import logging
from pathlib import Path

import numpy as np
from skimage.data import stereo_motorcycle

from fewsplat.capture.colmap import write_model
from fewsplat.capture.photo import Photo
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.pipeline.fit import fit
from fewsplat.pipeline.output import Output, write_png
from fewsplat.pipeline.render import render
from fewsplat.runtime.home import expanding
from fewsplat.scene.scene import Scene

# From the pair's documentation, in pixels and metres; the principal points move to our pixel centres.
_FOCAL, _CX, _CY, _CX_SHIFT, _BASELINE = 994.978, 311.193 + 0.5, 254.877 + 0.5, 31.086, 0.193001


@expanding
def demo(output: str | Path = "out/demo") -> Scene:
    """Fit two real photos, and write the input, the result and a fly-through to `output`."""
    left, right, disparity = stereo_motorcycle()
    height, width = disparity.shape
    moved = rigid(np.eye(3), np.array([-_BASELINE, 0, 0]))
    photos = [
        Photo("left.png", left, Camera(width, height, _FOCAL, _FOCAL, _CX, _CY)),
        Photo("right.png", right, Camera(width, height, _FOCAL, _FOCAL, _CX + _CX_SHIFT, _CY, moved)),
    ]
    with Output(output, ["input"]).writing() as folder:
        write_model(folder / "input/sparse/0", photos)
        for photo in photos:
            write_png(folder / "input/images" / photo.name, photo.pixels)
    scene = fit(Path(output, "input"), output, size=width)
    render(scene, output)

    known = np.isfinite(disparity)
    ratios = scene.render(photos[0].camera).depth[known] * (disparity[known] + _CX_SHIFT) / (_FOCAL * _BASELINE)
    share = 100 * np.mean(np.abs(ratios - 1) < 0.03)
    logging.getLogger(__name__).info("%.0f%% of the splat's depth is within 3%% of the measured depth", share)
    return scene
