"""A rough sun for every photo, while the reflectance is still unknown.

In logarithms, a point's brightness is its own term plus the photo's plus the shading, so every sun can be
tried at once by a matrix product. Each photo in turn takes the sun that agrees best with the others. That
cannot remove what all the photos have in common, so it is started from several common suns.
"""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.train.lighting import solve

THRIFT = 0.3  # a sun that all photos share explains nothing, so of equal answers the overcast one wins
FAR = 0.8  # an error in log brightness beyond this is a passer-by, or a wrong surface
_STRENGTHS = np.array([0.02, 0.5, 1.2, 2.2, 3.6, 6], np.float32)  # of a sun, over the sky
_STARTS, _SWEEPS = 10, 5


def first_suns(colours: Array, seen: Array, surface: Array, cast: Array, up: Array) -> tuple[Array, Array, Array]:
    """For each photo: a row of `cast`, its sun's strength over its sky's, and (3,) its sky's colour."""
    shading, often = solve.log_shadings(cast, _STRENGTHS), seen.sum(axis=0)
    photos = np.flatnonzero(seen.sum(axis=1) >= solve.FEWEST).tolist()
    grey, bases = np.zeros(seen.shape, np.float32), np.zeros((len(seen), 2, seen.shape[1]), np.float32)
    for photo in photos:
        grey[photo, seen[photo]] = solve.log_brightness(colours[photo][:, seen[photo]])
        bases[photo][:, seen[photo]] = solve.sky_basis(surface[:, seen[photo]], up)
    squares = seen.astype(np.float32) @ (shading * shading).T - np.sum((bases @ shading.T) ** 2, axis=1)

    def beyond_sky(photo: int, values: Array) -> Array:
        return seen[photo] * values - bases[photo] @ values @ bases[photo]

    def settle(start: int) -> tuple[float, Array, Array]:
        chosen, own = np.full(len(grey), start), seen * (grey - shading[start])
        own -= seen * (own.sum(axis=1) / seen.sum(axis=1).clip(1)).astype(np.float32)[:, None]
        for _ in range(_SWEEPS):
            cost, sums = 0.0, own.sum(axis=0)
            for photo in photos:
                sums -= own[photo]
                others = sums / np.maximum(often - 1, 1, dtype=np.float32)
                errors = beyond_sky(photo, grey[photo] - others - shading[chosen[photo]])
                wanted = beyond_sky(photo, errors.clip(-FAR, FAR) * (often > 1) + shading[chosen[photo]])
                chosen[photo] = np.argmin(squares[photo] - 2 * (shading @ wanted))
                errors = beyond_sky(photo, grey[photo] - others - shading[chosen[photo]])
                own[photo] = seen[photo] * (others + errors.clip(-2 * FAR, 2 * FAR))
                sums += own[photo]
                cost += np.log1p((errors / solve.SPREAD) ** 2).sum() + THRIFT * squares[photo, chosen[photo]]
        return cost, chosen, own.sum(axis=0) / often.clip(1)

    # Suns behind the scene light nothing that the photos see, and make poor starts.
    bright = np.flatnonzero(cast.mean(axis=1) >= np.quantile(cast.mean(axis=1), 0.6))
    starts = [0, *(len(cast) * (len(_STRENGTHS) - 2) + bright[:: len(bright) // _STARTS + 1])]
    _, chosen, own = min(map(settle, starts), key=lambda found: found[0])
    sums = np.einsum("pcm,pm->pc", colours, seen), np.sum(seen * np.exp(own + shading[chosen]), axis=1)
    levels = (sums[0] + 1e-3) / (sums[1][:, None] + 1e-2)
    # Light and reflectance could trade any tint too: the typical light is taken to be white.
    balance = np.median(levels / levels.mean(axis=1, keepdims=True), axis=0)
    return chosen % len(cast), _STRENGTHS[chosen // len(cast)], levels / balance
