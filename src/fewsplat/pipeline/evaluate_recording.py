"""`fewsplat eval` of a recording."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewsplat.evaluate.metrics import Measures, stated
from fewsplat.evaluate.recording import means, renders, trial_recording
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.output import Output, write_json, write_png
from fewsplat.runtime.progress import track
from fewsplat.scene.scene import Scene


def eval_recording(
    scene: Scene,
    source: Path,
    output: str | Path | None,
    views: Sequence[str],
    masks: Path | None,
    align: bool,
    extras: Measures,
) -> dict[str, Any]:
    """Every frame is scored, and each camera's first render is written."""
    recording, cameras, facts = trial_recording(scene, source, views, masks, align)
    stems = {camera: recording.tracks[camera].feed.stem for camera in cameras}
    names = [f"{stem}.png" for stem in stems.values()]
    out = None if output is None else Output(output, [*names, "metrics.json"], source)
    firsts: dict[int, Array] = {}
    scores, total = {}, int((recording.indices[cameras] >= 0).sum())
    for camera, pixels, score in track(renders(scene, recording, cameras, extras), "Scoring", total):
        firsts.setdefault(camera, pixels)
        scores[camera] = score
    each = {
        stems[camera]: score.summary()
        | {
            "trained_on": stems[camera] in scene.cameras,
            "frames": len(score.frames),
            "start": round(float(recording.times[camera][0]), 2),
            "psnr_by_frame": [round(frame["psnr"], 2) for frame in score.frames],
        }
        for camera, score in scores.items()
    }
    metrics = means([score.summary() for score in scores.values()]) | facts | {"views": each}
    if out:
        with out.writing() as folder:
            for name, pixels in zip(names, firsts.values(), strict=True):
                write_png(folder / name, pixels)
            write_json(folder / "metrics.json", metrics)
    moving = f" ({metrics['psnr_moving']:.2f} on moving pixels)" if "psnr_moving" in metrics else ""
    frames = sum(len(score.frames) for score in scores.values())
    logging.getLogger(__name__).info(
        "PSNR %.2f dB%s, SSIM %.4f%s over %d frames of %d cameras; poses %saligned against the test frames",
        *(metrics["psnr"], moving, metrics["ssim"], stated(extras, metrics), frames, len(scores)),
        "" if facts["aligned_test_poses"] else "not ",
    )
    return metrics
