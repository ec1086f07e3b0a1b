"""k-means, for SOG's codebooks and palette. The same values always give the same clusters."""

import numpy as np

from fewsplat.geometry.arrays import Array

_BLOCK = 1 << 14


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
    coarse = _kmeans(rows, int(size**0.5))[1]
    groups = [np.flatnonzero(coarse == label) for label in np.unique(coarse)]
    # Groups that vary more get more entries.
    needs = np.array([len(group) * rows[group].var(axis=0).sum() ** 0.5 for group in groups], np.float64)
    shares = 1 + ((size - len(groups)) * needs / max(needs.sum(), 1e-30)).astype(int)
    entries, labels, first = [], np.empty(len(rows), np.int64), 0
    for group, share in zip(groups, shares, strict=True):
        centres, fine = _kmeans(rows[group], min(share, len(group)))
        entries.append(centres)
        labels[group], first = first + fine, first + len(centres)
    return np.concatenate(entries), labels


def _kmeans(rows: Array, count: int) -> tuple[Array, Array]:
    centres = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    for _ in range(4):
        halves = (centres**2).sum(axis=1) / 2
        blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
        labels = np.concatenate([(block @ centres.T - halves).argmax(axis=1) for block in blocks])
        sums = np.stack([np.bincount(labels, column, count) for column in rows.T], axis=1)
        sizes = np.bincount(labels, minlength=count)[:, None]
        centres = np.where(sizes, sums / np.maximum(sizes, 1), centres).astype(rows.dtype)
    return centres, labels
