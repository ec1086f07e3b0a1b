"""The poses of more photos in a posed capture's world."""

from collections.abc import Sequence
from dataclasses import replace

from fewsplat.capture.photo import Capture, Photo
from fewsplat.geometry.camera import Camera
from fewsplat.matching.graph import Graph
from fewsplat.matching.sift import FULL, Sift
from fewsplat.poses.fit import unadjusted
from fewsplat.poses.model import lenses_of, unplaced
from fewsplat.poses.resect import ZOOMS, resect
from fewsplat.poses.tracks import tracks_of

_PARTNERS = 4
_LEAST_SHARE = 0.3


def locate(photos: Sequence[Photo], capture: Capture) -> list[Camera | None]:
    """A camera for each photo's pixels, or None where it shares too little with the capture.

    A photo takes the lens of one from the same device. Otherwise its focal length is searched for.
    """
    graph, known = Graph([*capture.photos, *photos], seed=0), range(len(capture.photos))
    cameras = [picture.camera for picture in graph.pictures]
    blank = unplaced(cameras, [True] * len(cameras), range(len(cameras)))
    model = replace(blank, lenses=lenses_of(cameras), poses={i: cameras[i].cam_from_world for i in known})
    full = Sift(FULL)

    def one(index: int, photo: Photo) -> Camera | None:
        keys = graph.partners([index], known, _PARTNERS)
        near = [key[0] for key in keys]
        twins = [
            cameras[i]
            for i in known
            if (capture.photos[i].device, capture.photos[i].pixels.shape) == (photo.device, photo.pixels.shape)
        ]
        guess = (twins or [cameras[index]])[0].resized(cameras[index].width, cameras[index].height)
        keys |= set().union(*(graph.partners([i], near, 2) or graph.partners([i], known, 2) for i in near))
        for matcher in graph.quick, full:
            graph.match(keys, matcher)
            pairs = {key: graph.pairs[key] for key in keys if key in graph.pairs}
            if any(key[1] in known for key in pairs):
                seen = unadjusted(model, tracks_of(pairs)).seen_by(index)
                found = resect(guess, *seen, seed=0, pixels=4.0, zooms=(1.0,) if twins else ZOOMS)
                if found and found[1] > _LEAST_SHARE:
                    return found[0].resized(photo.camera.width, photo.camera.height)
        return None

    return [one(index, photo) for index, photo in enumerate(photos, len(known))]
