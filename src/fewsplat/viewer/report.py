"""A run's report as one self-contained page."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.files import replacing

_SIDE = 512
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>fewsplat report</title>
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>
:root{color-scheme:light dark}body{font:15px/1.5 system-ui;margin:2em auto;padding:0 1em;max-width:1500px}
section{display:flex;gap:6px}figure{margin:0;flex:1;max-width:512px}img{width:100%}
td{padding-right:2em}svg{width:min(100%,600px);border:1px solid gray}</style><h1>fewsplat report</h1>"""


def write_report(
    path: Path,
    facts: Mapping[str, Any],
    photos: Iterable[tuple[str, Mapping[str, Array]]],
    losses: Sequence[float] = (),
) -> None:
    """`facts` is report.json; each photo is a heading and its captioned pictures."""
    parts = [
        _HEAD,
        _table({name: value for name, value in facts.items() if not isinstance(value, dict | list)}),
    ]
    if facts["warnings"]:
        parts += ["<h2>Warnings</h2><ul>", *(f"<li>{escape(line)}" for line in facts["warnings"]), "</ul>"]
    parts += [
        "<h2>Photos</h2><p>Depth: red is near. Trust: blue is verified, orange is proposed, black is unknown."
    ]
    for heading, pictures in photos:
        parts += [f"<h3>{escape(heading)}</h3><section>", *map(_figure, pictures.items()), "</section>"]
    if losses:
        parts += ["<h2>Loss</h2>", _curve(losses)]
    parts += ["<h2>Seconds</h2>", _table({name: f"{value:.2f}" for name, value in facts["seconds"].items()})]
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), "utf-8", "replace")


def _table(rows: Mapping[str, Any]) -> str:
    return (
        "<table>" + "".join(f"<tr><td>{escape(k)}<td>{escape(str(v))}" for k, v in rows.items()) + "</table>"
    )


def _figure(captioned: tuple[str, Array]) -> str:
    caption, pixels = captioned
    zoom = min(1, _SIDE / max(pixels.shape))
    small = cv2.resize(pixels[..., ::-1], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    data = base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data).decode()
    return f'<figure><img alt="{caption}" src="data:image/jpeg;base64,{data}"><figcaption>{caption}</figcaption></figure>'


def _curve(losses: Sequence[float]) -> str:
    means = [float(np.mean(part)) for part in np.array_split(np.array(losses), min(len(losses), 100))]
    xs, top = np.linspace(0, 600, len(means)), max(*means, 1e-9)
    points = " ".join(f"{x:.0f},{200 - 190 * y / top:.1f}" for x, y in zip(xs, means, strict=True))
    line = f'<polyline points="{points}" fill="none" stroke="#0072b2" stroke-width="2"/>'
    return f'<svg viewBox="0 0 600 200">{line}</svg><p>From {means[0]:.4f} to {means[-1]:.4f} in {len(losses)} steps.'
