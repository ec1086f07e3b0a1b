"""A level's work in groups of views, each a job that can go to another machine or outlive a killed run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fewsplat.depth.stereo.level import Level
from fewsplat.depth.stereo.plan import SOURCE, Search
from fewsplat.runtime.kept import kept, once
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded
from fewsplat.runtime.workers import spread

T = TypeVar("T")
Job = tuple[Any, ...]  # a level, the searches of some of its views, and further values for each of those

PIXELS = 4_000_000  # in a group: some seconds' work
_FEWEST = 3  # views in a group


def in_groups(
    work: Callable[..., list[T]], level: Level, searches: Sequence[Search], *values: Sequence[Any], whole: bool = False
) -> list[T]:
    """`work(level, searches, *values)`, which has an item for each view, as do `searches` and each of `values`.

    A group sees the other groups' planes as they were before the call, wherever and in whatever order they run.
    """
    size = max(_FEWEST, PIXELS // max(search.width * search.height for search in searches))
    groups = np.array_split(np.arange(len(searches)), 1 if whole else -(-len(searches) // size))
    if len(groups) == 1:
        return once(partial(work, level, searches, *values), in_parts=True)

    def job(group: Sequence[int]) -> Job:
        return *_part(level, [searches[view] for view in group]), *([each[view] for view in group] for each in values)

    def results(wanted: Sequence[Any]) -> Iterator[list[T]]:
        return spread(partial(_call, work), map(job, wanted))

    done = track(kept(results, groups, in_parts=True), "Stereo groups", len(groups))
    return [item for items in done for item in items]


def by_view(function: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
    """`map` within a group, on threads. Each result is kept, since at a large size one view is seconds of work."""
    return list(kept(partial(threaded, partial(_call, function)), list(zip(*arguments, strict=True))))


def _call(work: Callable[..., T], job: Job) -> T:
    return work(*job)


def _part(level: Level, searches: Sequence[Search]) -> tuple[Level, list[Search]]:
    """A copy of these views and their sources, and the searches renumbered for it."""
    views = np.unique(np.concatenate([[search.photo, *search.links[:, SOURCE]] for search in searches])).astype(int)
    renumbered = []
    for search in searches:
        links = search.links.copy()
        links[:, SOURCE] = views.searchsorted(links[:, SOURCE])
        renumbered.append(search._replace(photo=int(views.searchsorted(search.photo)), links=links))
    arrays = (array[views] for array in (level.colours, level.quads, level.planes))
    return Level([level.cameras[view] for view in views], *arrays), renumbered
