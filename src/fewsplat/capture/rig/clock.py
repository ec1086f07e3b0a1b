"""The even clock on which a rig's frames are paired. Each camera's `times` are its frames', in seconds."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array


def period(setters: Sequence[Array]) -> float:
    """Seconds between instants. The longest of the fastest clips measures it best."""
    return _period(max(_fastest(setters), key=lambda times: (len(times), -_period(times))))


def in_instants(cameras: Sequence[Array], setters: Sequence[Array]) -> list[Array]:
    """Counted from when the earliest of `setters` began."""
    ticks, gap = min(_fastest(setters), key=lambda times: (times[0], -len(times), _period(times))), period(setters)
    # The stamps of a steady clip are the ticks themselves, so that jitter never renumbers its frames.
    ticks = ticks if _steady(ticks) else ticks[:1]
    before = round((ticks[0] - min(times[0] for times in setters)) / gap)
    return [
        before + np.interp(times, ticks, np.arange(len(ticks))) + (times - times.clip(ticks[0], ticks[-1])) / gap
        for times in cameras
    ]


def _fastest(cameras: Sequence[Array]) -> list[Array]:
    least = min(map(_period, cameras))
    return [times for times in cameras if _period(times) < 1.02 * least]


def _steady(times: Array) -> bool:
    """Whether no frame was dropped, and the stamps wander by no more than a frame in a thousand."""
    gaps, strays = np.diff(times), np.abs(times - np.linspace(times[0], times[-1], len(times)))
    return bool(gaps.max() < 1.75 * np.median(gaps) and strays.max() < (0.5 + len(times) / 1000) * gaps.mean())


def _period(times: Array) -> float:
    """The mean gap, dropped frames aside. Stamps in whole milliseconds would bias a median."""
    gaps = np.diff(times)
    return max(float(gaps[_steady(times) | (gaps <= 1.4 * np.median(gaps))].mean()), 1e-6)
