"""k-means, for SOG's codebooks and palette. The same values always give the same clusters."""

import numpy as np

from fewsplat.geometry.arrays import Array

_BLOCK = 1 << 17  # distances at a time, which stay in the processor's cache
_SAMPLES = 64  # rows that are enough to place a centre


def codebook(values: Array) -> tuple[Array, Array]:
    """256 rising numbers, and the uint8 index of the nearest to each value."""
    ordered = np.sort(values, axis=None)
    # Even steps keep the rare extremes; quantiles crowd where the values do.
    book = (np.linspace(ordered[0], ordered[-1], 128), ordered[np.linspace(0, len(ordered) - 1, 130).astype(int)][1:-1])
    levels, sums = (np.sort(np.concatenate(book, dtype=np.float64)), np.append(0, ordered.cumsum(dtype=np.float64)))
    for _ in range(30):
        ends = np.r_[0, np.searchsorted(ordered, (levels[1:] + levels[:-1]).astype(ordered.dtype) / 2), len(ordered)]
        counts = np.diff(ends)
        levels = np.sort(np.where(counts, np.diff(sums[ends]) / np.maximum(counts, 1), levels))
    return levels, np.searchsorted((levels[1:] + levels[:-1]) / 2, values).astype(np.uint8)


def palette(rows: Array, size: int) -> tuple[Array, Array]:
    """At most `size` rows, and each row's index among them. Two levels cost only the square root of one."""
    coarse = _nearest(rows, _kmeans(rows, int(size**0.5)))
    groups = np.split(np.argsort(coarse, kind="stable"), np.unique(coarse, return_counts=True)[1].cumsum()[:-1])
    # Groups that vary more get more entries.
    needs = np.array([len(group) * rows[group].var(axis=0).sum() ** 0.5 for group in groups], np.float64)
    shares = 1 + ((size - len(groups)) * needs / max(needs.sum(), 1e-30)).astype(int)
    entries, labels, first = [], np.empty(len(rows), np.int64), 0
    for group, share in zip(groups, shares, strict=True):
        members = rows[group]
        centres = _kmeans(members, min(share, len(group)))
        fine = _nearest(members, centres)
        entries.append(_means(members, fine, centres))
        labels[group], first = first + fine, first + len(centres)
    return np.concatenate(entries), labels


def _kmeans(rows: Array, count: int) -> Array:
    """The centres, learnt from an even sample of the rows."""
    centres = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    rows = rows[:: len(rows) // (_SAMPLES * count) + 1]
    for _ in range(3):
        centres = _means(rows, _nearest(rows, centres), centres)
    return centres


def _nearest(rows: Array, centres: Array) -> Array:
    halves, labels = (centres**2).sum(axis=1) / 2, []
    for block in np.array_split(rows, len(rows) * len(centres) // _BLOCK + 1):
        closeness = block @ centres.T
        closeness -= halves
        labels.append(closeness.argmax(axis=1))
    return np.concatenate(labels)


def _means(rows: Array, labels: Array, centres: Array) -> Array:
    """Each label's mean row or, if it has none, its old centre."""
    places = (labels[:, None] * rows.shape[1] + np.arange(rows.shape[1])).ravel()
    sums = np.bincount(places, rows.ravel(), centres.size).reshape(centres.shape)
    sizes = np.bincount(labels, minlength=len(centres))[:, None]
    return np.where(sizes, sums / np.maximum(sizes, 1), centres).astype(rows.dtype)
