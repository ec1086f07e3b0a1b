"""The report's drawings, as SVG."""

from collections.abc import Sequence
from html import escape

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.poses.upright import upright

_WIDTH, _HEIGHT, _MARGIN = 600, 400, 40
_POINTS = 3000


def loss_curve(losses: Sequence[float]) -> str:
    means = [float(np.mean(part)) for part in np.array_split(np.array(losses), min(len(losses), 40))]
    xs, top = np.linspace(60, 590, len(means)), max(*means, 1e-9)
    points = " ".join(f"{x:.0f},{180 - 165 * y / top:.1f}" for x, y in zip(xs, means, strict=True))
    return (
        f'<svg id="loss" viewBox="0 0 {_WIDTH} 200"><path d="M60 10V180H590" fill="none" stroke="gray"/>'
        f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="2"/><g text-anchor="end">'
        f'<text x="55" y="20">{top:.3g}</text><text x="55" y="183">0</text>'
        f'<text x="590" y="195">step {len(losses)}</text></g></svg>'
    )


def plan(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> str:
    """The cameras and a sample of the surface, from above."""
    clouds, colours = [], []
    for photo, prior in zip(photos, priors, strict=True):
        known = np.flatnonzero(prior.depth)
        chosen = np.random.default_rng(0).choice(known, min(len(known), _POINTS // len(photos)), replace=False)
        y, x = np.unravel_index(chosen, prior.depth.shape)
        clouds.append(photo.camera.unproject(np.c_[x, y] + 0.5, prior.depth[y, x]))
        colours += photo.pixels[y, x].tolist()
    if not colours:
        return ""
    poses, points = upright([photo.camera.cam_from_world for photo in photos], np.concatenate(clouds))
    cameras = [photo.camera.posed(pose) for photo, pose in zip(photos, poses, strict=True)]
    # Ahead is up the page.
    dots, eyes = (np.array(places)[:, ::2] * (1, -1) for places in (points, [c.centre for c in cameras]))
    extent = np.concatenate([np.percentile(dots, [2, 98], axis=0), eyes])
    size = np.array([_WIDTH, _HEIGHT])
    zoom = ((size - 2 * _MARGIN) / np.maximum(np.ptp(extent, axis=0), 1e-9)).min()
    dots, eyes = (zoom * (xy - (extent.min(axis=0) + extent.max(axis=0)) / 2) + size / 2 for xy in (dots, eyes))
    parts = [
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="1.5" fill="#{bytes(colour).hex()}"/>'
        for (x, y), colour in zip(dots.tolist(), colours, strict=True)
    ]
    for number, (photo, camera, (x, y)) in enumerate(zip(photos, cameras, eyes, strict=True), 1):
        rays = camera.unproject(np.array([[0, camera.cy], [camera.width, camera.cy]]), np.ones(2)) - camera.centre
        tips = " ".join(f"{x + 22 * dx:.1f},{y - 22 * dz:.1f}" for dx, _, dz in rays)
        parts.append(
            f'<g class="camera"><title>{escape(photo.name)}</title><polygon points="{x:.1f},{y:.1f} {tips}"/>'
            f'<text x="{x:.1f}" y="{y + 15:.1f}" text-anchor="middle">{number}</text></g>'
        )
    return f'<svg id="plan" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'
