"""A run's report as one self-contained page."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.files import replacing
from fewsplat.viewer.advice import advice
from fewsplat.viewer.charts import loss_curve, plan
from fewsplat.viewer.pictures import as_jpeg, shrunk

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>fewsplat report</title>
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>
:root{color-scheme:light dark}body{font:15px/1.5 system-ui;margin:2em auto;padding:0 1em;max-width:1500px}
section{display:flex;flex-wrap:wrap;gap:6px}figure{margin:0;flex:1 1 160px;max-width:512px}img{width:100%}
h3,li{overflow-wrap:anywhere}td{padding-right:2em}meter{width:240px}
svg{width:min(100%,600px);border:1px solid gray;font-size:12px}text{fill:currentColor}
polygon{fill:#0072b244;stroke:#0072b2}</style><h1>fewsplat report</h1>"""


def write_report(
    path: Path,
    facts: Mapping[str, Any],
    photos: Sequence[Photo],
    priors: Sequence[DepthPrior],
    sections: Iterable[str],
    losses: Sequence[float] = (),
) -> None:
    """`facts` is report.json; each photo has a `section`."""
    plain = {name: escape(str(value)) for name, value in facts.items() if not isinstance(value, dict | list)}
    parts = [_HEAD, _table(plain)]
    for heading, lines in ("Warnings", facts["warnings"]), ("Advice", advice(photos, priors)):
        if lines:
            parts += [f"<h2>{heading}</h2><ul>", *(f"<li>{escape(line)}" for line in lines), "</ul>"]
    parts += ["<h2>Photos</h2><p>Depth: red is near. Trust: blue is verified, orange is proposed, black is unknown."]
    parts += [*sections, "<h2>Cameras, from above</h2>", plan(photos, priors)]
    if losses:
        parts += ["<h2>Loss</h2>", loss_curve(losses)]
    total = sum(facts["seconds"].values())
    bars = {k: f'{v:.2f}<td><meter max="{total}" value="{v}"></meter>' for k, v in facts["seconds"].items()}
    parts += ["<h2>Seconds</h2>", _table(bars)]
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), "utf-8", "replace")


def section(index: int, heading: str, pictures: Mapping[str, Array]) -> str:
    """The markup of one photo's captioned pictures."""
    return f"<h3>{index + 1}. {escape(heading)}</h3><section>{''.join(map(_figure, pictures.items()))}</section>"


def _table(rows: Mapping[str, str]) -> str:
    """Of names and their markup."""
    return "<table>" + "".join(f"<tr><td>{escape(name)}<td>{cell}" for name, cell in rows.items()) + "</table>"


def _figure(captioned: tuple[str, Array]) -> str:
    caption, data = escape(captioned[0]), base64.b64encode(as_jpeg(shrunk(captioned[1])).data).decode()
    picture = f'<img alt="{caption}" src="data:image/jpeg;base64,{data}">'
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"
