"""Depth completion on real RGB-D frames, beside interpolation: `python benchmarks/completion.py DATA`.

DATA holds rgbd/<set>/{images,depth} and mono/hallway.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import tyro
from scipy.interpolate import griddata

import fewsplat
from fewsplat.capture.decode import MAX_PIXELS, read_photo
from fewsplat.capture.folder import files
from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Photo
from fewsplat.capture.sensor import read_sensor, resampled
from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.capture.sensor_values import in_metres, read_values
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.completion.cells import pool
from fewsplat.depth.completion.complete import complete, open_method
from fewsplat.depth.completion.enlarge import enlarge
from fewsplat.depth.completion.learn import sensors
from fewsplat.depth.completion.shape import aligned_prior
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.mono.sources import open_source
from fewsplat.depth.prior import VERIFIED
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.arrays import Array

Row = Literal["sets", "sweeps", "outliers", "prior", "real", "speed", "fit", "fill", "prompt"]
Completer = Callable[["Frame", Array], Array]
TUNED_ON = ("diningroom", "kitti_object", "redkitchen", "stereo_sensor")
TUNED_ON += ("middlebury_jadeplant", "middlebury_motorcycle", "middlebury_piano")
TRAIN_VIEWS, TEST_VIEWS = (4, 8, 12, 16), (6, 10, 14)


class Frame(NamedTuple):
    photo: Photo
    truth: Array


def metres(path: Path) -> Array:
    return in_metres(read_values(path)[0], 1 / 256 if path.parts[-3].startswith("kitti") else None, path)


def frames(folder: Path, most: int = 1000) -> list[Frame]:
    paths = files(folder / "depth")
    images = {path.stem: path for path in files(folder / "images")}
    chosen = paths[:: max(len(paths) // most, 1)][:most]
    return [Frame(read_photo(images[p.stem], images[p.stem].name, MAX_PIXELS), metres(p)) for p in chosen]


def drawn(count: int, truth: Array) -> Array:
    return sensors.points(np.random.default_rng(0), truth, count)


def interpolate(_: object, sparse: Array) -> Array:
    """Nearest outside the hull, and with too few points for a triangle."""
    known, values, pixels = np.argwhere(sparse), sparse[sparse > 0], np.indices(sparse.shape).reshape(2, -1).T
    flat = np.linalg.matrix_rank(known - known[0]) < 2
    depth = np.full(sparse.size, np.nan) if flat else griddata(known, values, pixels)
    depth[np.isnan(depth)] = griddata(known, values, pixels[np.isnan(depth)], "nearest")
    return depth.reshape(sparse.shape)


def completer(weights: str | None, device: str = "cpu") -> Completer:
    method = open_method(weights, device)
    return lambda frame, sparse: complete(frame.photo.pixels, sparse, method)[0]


def rmse(depth: Array, truth: Array) -> float:
    return float(np.sqrt(np.mean((depth - truth)[truth > 0] ** 2)))


def scores(chosen: list[Frame], sensor: Callable[[Array], Array], methods: list[Completer]) -> Array:
    """Each method's mean RMSE."""
    given = [(frame, sensor(frame.truth)) for frame in chosen]
    return np.array([np.mean([rmse(method(f, s), f.truth) for f, s in given]) for method in methods])


def say(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float | np.floating) else str(c) for c in cells), "|", flush=True)


def by_set(sets: dict[str, list[Frame]], methods: list[Completer]) -> None:
    say("set", *(f"{m} {n}" for n in (500, 100) for m in ("linear", "no network", "network")))
    table = {
        name: np.array([scores(each, partial(drawn, n), methods) for n in (500, 100)]) for name, each in sets.items()
    }
    for name, errors in table.items():
        say(name, *errors.ravel())
    for label, names in (("all", list(table)), ("not tuned on", [name for name in table if name not in TUNED_ON])):
        say(f"share of linear, {label}", *np.mean([table[n] / table[n][:, :1] for n in names], axis=0).ravel())


def sweeps(sets: dict[str, list[Frame]], methods: list[Completer], plot: Path | None) -> None:
    """As shares of linear interpolation's RMSE. KITTI's truth is too sparse to cut patterns from."""
    dense = [each for name, each in sets.items() if not name.startswith("kitti")]
    conditions: dict[str, dict[str, Callable[[Array], Array]]] = {
        "points": {str(n): partial(drawn, n) for n in (500, 200, 100, 50, 20, 5, 2, 1)},
        "pattern": {"grid": lambda truth: sensors.grid(truth, *[np.sqrt(truth.size / 500)] * 2)}
        | {
            f"{n} lines": partial(lambda n, truth: sensors.grid(truth, 4, len(truth) / n), n)
            for n in (64, 32, 16, 8, 4)
        },
        "range": {
            f"{n}%": partial(lambda n, truth: drawn(500, sensors.within_range(truth, n / 100)), n) for n in (90, 75, 50)
        },
    }
    say("sweep", "condition", "linear (m)", "no network", "network", "sets where it beats linear")
    curves: dict[str, dict[str, Array]] = {sweep: {} for sweep in conditions}
    for sweep, choices in conditions.items():
        for label, sensor in choices.items():
            errors = np.array([scores(each, sensor, methods) for each in dense])
            curves[sweep][label] = (errors / errors[:, :1]).mean(axis=0)
            wins = f"{(errors[:, 2] < errors[:, 0]).sum()} of {len(errors)}"
            say(sweep, label, errors[:, 0].mean(), *curves[sweep][label][1:], wins)
    if plot:
        plot.write_text("\n".join(chart(curves)), encoding="utf-8")


def chart(curves: dict[str, dict[str, Array]]) -> Iterator[str]:
    def text(x: float, y: float, words: object, colour: str = "black") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}">{words}</text>'

    yield '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 290"'
    yield 'font-family="sans-serif" font-size="11" text-anchor="middle">'
    yield '<rect width="960" height="290" fill="white"/>' + text(160, 16, "RMSE as a share of linear interpolation's")
    for share in (0.6, 0.7, 0.8, 0.9, 1.0, 1.1):
        y = 240 - 400 * (share - 0.6)
        yield f'<path d="M40 {y:.0f}H950" stroke="#e4e4e4"/>' + text(22, y + 4, share)
    styles = ("linear", "#777"), ("no network", "#d95f02"), ("network", "#1b6ca8")
    yield from (text(700 + 90 * i, 16, *style) for i, style in enumerate(styles))
    for panel, (sweep, curve) in enumerate(curves.items()):
        xs = np.linspace(70, 310, len(curve)) + 305 * panel
        yield text(xs.mean(), 280, sweep) + "".join(text(x, 260, label) for x, label in zip(xs, curve, strict=True))
        for i, (_, colour) in enumerate(styles):
            line = " ".join(f"{x:.0f},{240 - 400 * (y[i] - 0.6):.0f}" for x, y in zip(xs, curve.values(), strict=True))
            yield f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>'
    yield "</svg>\n"


def outliers(sets: dict[str, list[Frame]], methods: list[Completer]) -> None:
    def spoilt(count: int, stretch: float, truth: Array) -> Array:
        low, high = np.quantile(truth[truth > 0], [0.01, 0.99])
        return sensors.with_outliers(np.random.default_rng(1), drawn(count, truth), 0.05, low / stretch, high * stretch)

    say("points", "outliers' range over the scene's", "linear", "no network", "network", "network, worst set")
    for count in (500, 100):
        clean = np.array([scores(each, partial(drawn, count), methods) for each in sets.values()])
        for stretch in (1, 3):
            rise = np.array([scores(each, partial(spoilt, count, stretch), methods) for each in sets.values()]) / clean
            say(count, stretch, *rise.mean(axis=0), rise[:, 2].max())


def with_prior(folder: Path, weights: str | None) -> None:
    ((photo, truth),) = frames(folder)
    source = open_source(str(folder / "unnamed_network"))
    say("method", "draws of 100 points", "prior alone", "completion alone", "both")
    for name in ("none", weights):
        method, errors = open_method(name), []
        for seed in range(10):
            sparse = sensors.points(np.random.default_rng(seed), truth, 100)
            prior = aligned_prior(source, photo, sparse, method)
            results = prior, *(complete(photo.pixels, sparse, method, each)[0] for each in (None, prior))
            errors.append([rmse(depth, truth) for depth in results])
        say(name or "network", "the first", *errors[0])
        say(name or "network", "mean of 10", *np.mean(errors, axis=0))


def with_prompt(sets: dict[str, list[Frame]], weights: str | None) -> None:
    """For `--weights` of the prompt or paper model: its foundation aligned alone, and the whole model."""
    from fewsplat.depth.completion.learn.examples import stacked

    network = open_method(weights)

    def alone(frame: Frame, sparse: Array) -> Array:
        cells = pool(frame.photo.pixels, sparse, None)
        aligned = network.depths(stacked([cells], network.device))[1][0].detach().cpu().numpy()
        return enlarge(np.log(aligned * cells.unit), cells.picture, frame.photo.pixels)

    say("share of linear at 500 points", "foundation alone", "with the prompt")
    methods = [interpolate, alone, completer(weights)]
    errors = np.array([scores(each, partial(drawn, 500), methods) for each in sets.values()])
    say(weights, *(errors[:, 1:] / errors[:, :1]).mean(axis=0))


def real_sensors(root: Path, methods: list[Completer]) -> None:
    say("frame", "linear", "no network", "network")
    for name, folder, unit in ("kitti_completion", "velodyne_raw", 256), ("tof", "lowres", None):
        for frame in frames(root / name):
            if (path := root / name / folder / f"{frame.photo.stem}.png").exists():
                raw = resampled(metres(path), *frame.truth.shape[::-1])
                given = [raw, *[read_sensor(path, frame.photo, SensorSettings(unit))] * 2]
                say(
                    f"{name}/{path.stem}",
                    *(rmse(m(frame, s), frame.truth) for m, s in zip(methods, given, strict=True)),
                )


def speed(frame: Frame, methods: list[Completer]) -> None:
    sparse = drawn(500, frame.truth)

    def milliseconds(method: Completer) -> float:
        start = time.perf_counter()
        method(frame, sparse)
        return 1000 * (time.perf_counter() - start)

    say("ms at 640x480", "linear", "no network", "network")
    say("median of 9", *np.median([[milliseconds(method) for method in methods] for _ in range(9)], axis=0))


def fits(root: Path) -> None:
    say("set", "sensor", "test PSNR", "with matched exposure", "median depth error (%)")
    for name in ("hololens", "redkitchen"):
        paths = files(root / name / "depth")
        train, test = (tuple(paths[i].stem for i in views) for views in (TRAIN_VIEWS, TEST_VIEWS))
        with tempfile.TemporaryDirectory() as folder:
            for i in TRAIN_VIEWS:
                np.save(Path(folder, paths[i].stem), drawn(500, metres(paths[i])))
            for label, sensor in ("none", None), ("500 points", Path(folder)), ("all pixels", root / name / "depth"):
                scene = fewsplat.fit(root / name, views=train, mono="none", sensor_depth=sensor)
                errors, matched = [], []
                for photo, i in zip(load_capture(root / name, CaptureSettings(test)).photos, TEST_VIEWS, strict=True):
                    truth = metres(paths[i])
                    depth = scene.render(photo.camera.resized(*truth.shape[::-1])).depth
                    errors.append(np.abs(depth[truth > 0] / truth[truth > 0] - 1))
                    colour = scene.render(photo.camera).colour.astype(float)
                    colour *= (colour * photo.pixels).sum((0, 1)) / (colour * colour).sum((0, 1))
                    matched.append(psnr(colour.round().clip(0, 255).astype(np.uint8), photo.pixels, None))
                plain = fewsplat.eval(scene, root / name, views=test)["psnr"]
                say(name, label, plain, np.mean(matched), 100 * np.median(np.concatenate(errors)))


def stereo_holes(root: Path, weights: str | None) -> None:
    say("set", "holes", "within 3%: fill", "completion", "AbsRel: fill", "completion")
    rows = []
    for folder in sorted(root.glob("middlebury_*")):
        capture = load_capture(folder, CaptureSettings())
        prior = estimate_priors(capture)[0]
        truth = resampled(frames(folder)[0].truth, *prior.depth.shape[::-1])
        holes = (prior.trust != VERIFIED) & (truth > 0)
        completed = complete(capture.photos[0].pixels, prior.depth * (prior.trust == VERIFIED), open_method(weights))[0]
        errors = np.abs(np.stack([prior.depth, completed])[:, holes] / truth[holes] - 1)
        rows.append([holes.mean(), *(errors < 0.03).mean(axis=1), *errors.mean(axis=1)])
        say(folder.name, *rows[-1])
    say("mean", *np.mean(rows, axis=0))


def main(
    data: tyro.conf.Positional[Path],
    rows: tuple[Row, ...] = get_args(Row)[:-1],
    weights: str | None = None,
    most: int = 1000,
    plot: Path | None = None,
    device: str = "cpu",
) -> None:
    """Print the chosen tables. `most` caps the frames of a set; sweeps, outliers and prompt take two."""
    logging.basicConfig(level=logging.ERROR)
    root, methods = data / "rgbd", [interpolate, completer("none"), completer(weights, device)]

    def sets(most: int) -> dict[str, list[Frame]]:
        return {path.parent.name: frames(path.parent, most) for path in sorted(root.glob("*/depth"))}

    tables = {
        "sets": lambda: by_set(sets(most), methods),
        "sweeps": lambda: sweeps(sets(2), methods, plot),
        "outliers": lambda: outliers(sets(2), methods),
        "prior": lambda: with_prior(data / "mono/hallway", weights),
        "real": lambda: real_sensors(root, methods),
        "speed": lambda: speed(frames(root / "redkitchen", 1)[0], methods),
        "fit": lambda: fits(root),
        "prompt": lambda: with_prompt(sets(2), weights),
        "fill": lambda: stereo_holes(root, weights),
    }
    for row in rows:
        tables[row]()
        print()


if __name__ == "__main__":
    tyro.cli(main)
