"""Matching a set of pictures: a few likely partners each, and harder looks only where asked."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.camera import Camera
from fewsplat.matching.pair import Pair, Sightings, match_pair
from fewsplat.matching.picture import Picture, picture
from fewsplat.matching.retrieval import likeness
from fewsplat.matching.seeds import Matcher
from fewsplat.matching.sift import QUICK, Features, Sift
from fewsplat.runtime.kept import kept
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded

A = TypeVar("A")
B = TypeVar("B")
Key = tuple[int, int]
"""The indices of two pictures, the smaller first."""

_PARTNERS = 4
_STRIDES = (1, 3)
"""Frames and bursts of photos overlap with those just before and after."""


class Graph:
    """Pictures, and the pairs matched so far."""

    def __init__(self, photos: Sequence[Photo], seed: int) -> None:
        self.quick = Sift(QUICK)
        self.pictures = in_parallel(picture, photos, "Reading details")
        self.pairs: dict[Key, Pair] = {}
        self.tried: set[tuple[Matcher, Key]] = set()
        features = find_features(self.quick, self.pictures)
        few = len(photos) <= _PARTNERS + 1
        self.likeness = np.zeros((len(photos),) * 2) if few else likeness([f.descriptors for f in features], seed)

    def likely(self) -> set[Key]:
        """The pairs to try first; their number is linear in the pictures."""
        count = len(self.pictures)
        in_order = {(i, i + stride) for stride in _STRIDES for i in range(count - stride)}
        return in_order.union(*(self.partners([i], range(count), _PARTNERS) for i in range(count)))

    def partners(self, some: Iterable[int], others: Collection[int], most: int) -> set[Key]:
        """The `most` likeliest pairs of one picture from `some` and another from `others`."""
        keys = {(min(i, j), max(i, j)) for i in some for j in others if i != j}
        return set(sorted(keys, key=lambda key: (-self.likeness[key], key))[:most])

    def match(self, keys: Iterable[Key], matcher: Matcher) -> bool:
        """Match these pairs, keeping what was found before where that is better. Whether any gained."""
        fresh = sorted(key for key in keys if (matcher, key) not in self.tried)
        self.tried.update((matcher, key) for key in fresh)
        if isinstance(matcher, Sift):
            needed = [self.pictures[i] for i in sorted({i for key in fresh for i in key})]
            find_features(matcher, needed)

        def one(key: Key) -> Pair | None:
            first, second = (self.pictures[i] for i in key)
            return match_pair(first, second, matcher(first, second))

        gained = {
            key: pair
            for key, pair in zip(fresh, in_parallel(one, fresh, "Matching photos"), strict=True)
            if pair and (key not in self.pairs or pair.strength > self.pairs[key].strength)
        }
        self.pairs.update(gained)
        return bool(gained)


def groups(count: int, keys: Iterable[Key]) -> list[list[int]]:
    """The sets of pictures that `keys` connect, the largest first."""
    labels = np.arange(count)
    for i, j in keys:
        labels[labels == max(labels[i], labels[j])] = min(labels[i], labels[j])
    return sorted((np.flatnonzero(labels == label).tolist() for label in np.unique(labels)), key=len, reverse=True)


def in_parallel(function: Callable[[A], B], items: Sequence[A], label: str) -> list[B]:
    # Each SIFT in flight holds about 250 MB.
    results = kept(partial(threaded, function, most=4), items, Picture, Camera, Features, Pair, Sightings)
    return list(track(results, label, len(items)))


def find_features(sift: Sift, pictures: Sequence[Picture]) -> list[Features]:
    new = [picture for picture in pictures if picture not in sift.found]
    sift.found.update(zip(new, in_parallel(sift.features, new, "Finding features"), strict=True))
    return [sift.found[picture] for picture in pictures]
