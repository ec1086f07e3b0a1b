"""Matching and solving in rounds. Each round costs more, and is spent only on the photos still in doubt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fewsplat.capture import sensor
from fewsplat.capture.photo import Photo
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Graph, Key, groups
from fewsplat.matching.network import load_matcher
from fewsplat.matching.sift import FULL, SLANTED, Sift
from fewsplat.poses.fit import Fit
from fewsplat.poses.model import Model, unplaced
from fewsplat.poses.relative import only_turned
from fewsplat.poses.search import search
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.verdict import AMPLE, unsure
from fewsplat.poses.with_depth import start_with_depth, with_monocular_focals
from fewsplat.poses.with_sensor import at_anchors

_MOST_MISREAD = 0.5


class Rounds:
    """Making one runs them all."""

    def __init__(
        self, photos: Sequence[Photo], settings: PoseSettings, mono: MonoSource | None, readings: Mapping[str, Array]
    ) -> None:
        networks = [] if settings.matcher.lower() == "sift" else [load_matcher(settings.matcher)]
        self.graph = graph = Graph(photos, settings.seed)
        self.fits: list[Fit] = []  # best first; none if no two photos join
        self.turned: list[int] = []  # the largest group of matched photos, if it was all taken from one spot
        self.misread: list[int] = []  # photos whose sensor readings the matches contradict
        self._seed, self._everyone = settings.seed, set(range(len(photos)))
        self._anchors = [picture.anchors for picture in graph.pictures]
        guesses = [picture.camera for picture in graph.pictures]
        blank = unplaced(guesses, [p.focal_from_exif for p in photos], [p.device for p in photos])
        read = {
            i: at_anchors(sensor.placed(readings[p.name], p), graph.pictures[i])
            for i, p in enumerate(photos)
            if p.name in readings
        }
        self._blank = replace(blank, readings=read)

        graph.match(graph.likely(), graph.quick)
        for network in networks:
            graph.match(graph.likely(), network)
        graph.match(self._bridges(), graph.quick)
        self._search()
        for matcher in Sift(FULL), Sift(SLANTED):
            if graph.match(self._worth_a_look(), matcher):
                self._search()
        self._drop_wrong_readings()
        if mono and self.fits:
            self._add_depth(photos, mono)

    def _search(self, starts: Iterable[Model] = ()) -> None:
        # Only broad pairs bring a photo in. Among those photos, a narrow one may still carry the scale.
        joined = groups(len(self._everyone), (key for key, pair in self.graph.pairs.items() if pair.broad))[0]
        pairs = {key: pair for key, pair in self.graph.pairs.items() if set(key) <= set(joined)}
        still = pairs and all(only_turned(self._blank, key, pair) for key, pair in pairs.items())
        self.turned = joined if still else []
        first = [*(fit.model for fit in self.fits[:1]), *starts]
        if pairs and not still:
            self.fits = search(self._blank, pairs, self._anchors, self._seed, first)

    def _drop_wrong_readings(self) -> None:
        """Depth that belongs to another picture would bend the cameras."""
        while self.fits and (wrong := np.flatnonzero(self.fits[0].misread > _MOST_MISREAD).tolist()):
            self.misread += wrong
            readings = {i: each for i, each in self._blank.readings.items() if i not in wrong}
            self._blank, self.fits = replace(self._blank, readings=readings), []
            self._search()

    def _bridges(self) -> Iterator[Key]:
        """The likeliest pairs between each group of well-matched photos and the rest."""
        firm = (key for key, pair in self.graph.pairs.items() if pair.strength > AMPLE / 3)
        for group in groups(len(self._everyone), firm)[1:]:
            yield from self.graph.partners(group, self._everyone - set(group), 8)

    def _worth_a_look(self) -> set[Key]:
        """The likeliest pairs that would tie each doubtful photo, or each group left out, to the rest."""
        pairs, partners = self.graph.pairs, self.graph.partners
        if self.fits:
            best, placed = self.fits[0], set(self.fits[0].model.poses)
            weak = (best.support.sum(axis=1) < AMPLE) | (best.doubt > 1) | unsure(self.fits, pairs)
            outside = groups(len(self._everyone), (key for key in pairs if placed.isdisjoint(key)))
            chosen = [partners([i], self._everyone, 3) for i in placed if weak[i]]
            chosen += [partners(group, placed, 3) for group in outside if placed.isdisjoint(group)]
        else:
            chosen = [partners([i], self._everyone, 3) for i in self._everyone]
        return {key for keys in chosen for key in keys if key not in pairs or pairs[key].strength < 2 * AMPLE}

    def _add_depth(self, photos: Sequence[Photo], mono: MonoSource) -> None:
        pairs = self.graph.pairs
        doubtful = unsure(self.fits, pairs)
        needed = sorted({i for key in pairs if doubtful[list(key)].any() for i in key})
        maps = ((i, mono(photos[i])) for i in needed)
        if usable := {i: each for i, each in maps if each and np.isfinite(each.values[::4, ::4]).any()}:
            model = with_monocular_focals(self.fits[0].model, usable)
            self._search([start_with_depth(model, pairs, self._anchors, usable, self._seed)])
