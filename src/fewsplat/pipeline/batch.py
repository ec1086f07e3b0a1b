"""`fewsplat batch`."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fewsplat.capture.folder import folded, listed
from fewsplat.pipeline.fit import FILES, fit
from fewsplat.pipeline.machines import machines
from fewsplat.pipeline.options import FitOptions
from fewsplat.pipeline.output import Output
from fewsplat.pipeline.stages import stage_key
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanded, expanding
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.kept import keeping, kept
from fewsplat.runtime.ledger import STATE
from fewsplat.runtime.workers import spread

log = logging.getLogger(__name__)


@expanding
def batch(inputs: Sequence[str | Path] | str | Path, output: str | Path, **options: Any) -> list[Path]:
    """Fit each input as `fit` would, into a folder of its name within `output`, and return those folders.

    A scene that cannot be fitted does not stop the others: the error comes at the end.
    """
    settings, top = FitOptions(**options), Path(output).absolute()
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    jobs = _jobs([Path(expanded(source)).absolute() for source in inputs], top, settings)
    failures = {}
    with machines(settings), Journal() as journal:
        (top / STATE).mkdir(parents=True, exist_ok=True)
        with keeping(top / STATE, "batch", stage_key([settings, *(source for source, _ in jobs)]), journal):
            fitted = partial(spread, partial(_fit, replace(settings, ray=None)))
            results = kept(fitted, jobs)
            for number, (source, folder) in enumerate(jobs, 1):
                log.info("Scene %d of %d: %s", number, len(jobs), folder.name)
                failure = next(results)
                if not (failure or all((folder / name).exists() for name in FILES)):  # removed since the last run
                    (failure,) = fitted([(source, folder)])
                if failure:
                    log.warning("Left out %s: %s", folder.name, failure)
                    failures[folder.name] = failure
    if failures:
        name, why = next(iter(failures.items()))
        raise InputError(f"{len(failures)} of {len(jobs)} scenes failed ({listed(failures)}). {name}: {why}")
    return [folder for _, folder in jobs]


def _jobs(sources: list[Path], top: Path, settings: FitOptions) -> list[tuple[Path, Path]]:
    """Each input and its output folder, checked before any slow work."""
    if not sources:
        raise InputError("batch has no INPUT; give a folder or a video for each scene")
    maps = settings.mono and Path(settings.mono).is_dir() and not Path(settings.mono, "config.json").is_file()
    for option, given in ("--masks", settings.masks), ("--sensor-depth", settings.sensor_depth), ("--mono", maps):
        if given:
            raise InputError(f"{option} names the files of one scene, and a batch has several; use `fewsplat fit`")
    jobs = [(path, top / (path.stem if path.is_file() else path.resolve().name)) for path in sources]
    names = Counter(folded(folder.name) for _, folder in jobs)
    for source, folder in jobs:
        if not source.exists():
            raise InputError(f"{source} does not exist; give a folder or a video for each scene")
        if names[folded(folder.name)] > 1:
            raise InputError(f"{source} and another input would both be written to {folder}; rename one")
        Output(top, (), source)
        Output(folder, FILES, source)
    return jobs


def _fit(settings: FitOptions, job: tuple[Path, Path]) -> str | None:
    """Why the scene failed, if it did."""
    source, folder = job
    if not (source.exists() and (folder.parent / STATE).is_dir()):
        raise InputError(f"A worker cannot see {source} or {folder.parent}; put both on a disk that all machines mount")
    try:
        fit(source, folder, **vars(settings))
    except InputError as error:
        return str(error)
    return None
