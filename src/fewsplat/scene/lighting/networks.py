"""CD-GS without priors: four small networks, each of a Gaussian's feature, its direction and a photo's code.

Their outputs are the RGB of visibility, sun, sky and reflectance, in that order.
"""

from itertools import pairwise

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import zeros

BRANCHES, FEATURES, CODE, HIDDEN = 4, 16, 16, 64
CHANNELS = 3 * BRANCHES
_INPUTS = FEATURES + 9
_SHAPES = (HIDDEN, _INPUTS), (HIDDEN, CODE), (HIDDEN, HIDDEN), (3, HIDDEN), (HIDDEN, 1), (HIDDEN, 1)
_CUTS = np.cumsum([0, *(rows * columns for rows, columns in _SHAPES)])
WEIGHTS = int(_CUTS[-1])  # of one branch
_BATCH = 2048  # Gaussians at a time, so that the hidden layers stay in the cache
_PEAKS = 1, 2, 1, 1  # with all outputs at rest, visibility x sun + sky is 1


def _layers(weights: Array) -> list[Array]:
    return [weights[a:b].reshape(shape) for (a, b), shape in zip(pairwise(_CUTS), _SHAPES, strict=True)]


def initial_weights(random: np.random.Generator) -> Array:
    weights = np.zeros((BRANCHES, WEIGHTS))
    for branch in weights:
        for layer in _layers(branch)[:3]:
            layer[:] = random.normal(0, layer.shape[1] ** -0.5, layer.shape)
    return weights


class Networks:
    """Runs on the Gaussians inside a camera's frustum. `backward` is that of the last `forward`."""

    def forward(self, weights: Array, codes: Array, features: Array, means: Array, camera: Camera) -> Array:
        """(12, N) outputs, from (4, WEIGHTS) weights, 64 codes, (64, N) features and (3, N) means."""
        pixels, depth = camera.project(means.T)
        size = np.array([camera.width, camera.height])
        self._inside = np.flatnonzero((depth > 0) & (np.abs(pixels / size - 0.5) < 0.6).all(axis=1))
        rays = means[:, self._inside] - camera.centre[:, None].astype(np.float32)
        rays /= np.linalg.norm(rays, axis=0)
        self._directions = np.vstack([rays, np.sin(np.pi * rays), np.cos(np.pi * rays)])
        self._weights, self._codes = weights.astype(np.float32), codes.astype(np.float32).reshape(BRANCHES, -1)
        self._features = features.take(self._inside, axis=1).reshape(BRANCHES, FEATURES, len(self._inside))
        values, outputs = zeros((BRANCHES, 3, len(self._inside))), zeros((CHANNELS, features.shape[1]))
        for branch, batch in self._batches():
            values[branch, :, batch] = _PEAKS[branch] * self._run(branch, batch)[-1]
        outputs[:, self._inside] = values.reshape(CHANNELS, -1)
        return outputs

    def backward(self, d_outputs: Array, seen: Array) -> tuple[Array, Array, Array]:
        """The gradients of the weights, the codes and the features. `seen` is the rasteriser's."""
        d_weights, d_codes = np.zeros_like(self._weights), np.zeros_like(self._codes)
        d_values = d_outputs.take(self._inside, axis=1).reshape(BRANCHES, 3, -1)
        d_values[..., seen[self._inside // LANES] == 0] = 0
        d_inside = np.empty_like(self._features)
        for branch, batch in self._batches():
            (first, coding, second, last, *_), sums = _layers(self._weights[branch]), _layers(d_weights[branch])
            inputs, one, two, value = self._run(branch, batch)
            d_logit = d_values[branch, :, batch] * (_PEAKS[branch] * value * (1 - value))
            d_two = last.T @ d_logit * (two > 0)
            d_one = second.T @ d_two * (one > 0)
            d_bias = d_one.sum(axis=1, keepdims=True)
            parts = d_one @ inputs.T, d_bias * self._codes[branch], d_two @ one.T, d_logit @ two.T
            for total, part in zip(sums, (*parts, d_bias, d_two.sum(axis=1, keepdims=True)), strict=True):
                total += part
            d_codes[branch] += coding.T @ d_bias[:, 0]
            d_inside[branch, :, batch] = first[:, :FEATURES].T @ d_one
            d_inside[branch, :3, batch] += d_logit
        d_features = zeros((BRANCHES * FEATURES, d_outputs.shape[1]))
        d_features[:, self._inside] = d_inside.reshape(len(d_features), -1)
        return d_weights, d_codes.ravel(), d_features

    def _batches(self) -> list[tuple[int, slice]]:
        starts = range(0, len(self._inside), _BATCH)
        return [(branch, slice(start, start + _BATCH)) for branch in range(BRANCHES) for start in starts]

    def _run(self, branch: int, batch: slice) -> tuple[Array, Array, Array, Array]:
        first, coding, second, last, first_bias, second_bias = _layers(self._weights[branch])
        inputs = np.vstack([self._features[branch, :, batch], self._directions[:, batch]])
        one = np.maximum(first @ inputs + (first_bias + coding @ self._codes[branch, :, None]), 0)
        two = np.maximum(second @ one + second_bias, 0)
        # A feature's first three values skip the network, so that a seeded colour shows from the first step.
        return inputs, one, two, 0.5 + 0.5 * np.tanh(0.5 * (last @ two + inputs[:3]))


def combine(planes: Array) -> Array:
    """(12, ...) blended outputs to (3, ...) colours."""
    return (planes[:3] * planes[3:6] + planes[6:9]) * planes[9:]


def combine_backward(planes: Array, d_colour: Array, d_planes: Array) -> None:
    d_planes[6:9] = d_shading = d_colour * planes[9:]
    d_planes[9:] = d_colour * (planes[:3] * planes[3:6] + planes[6:9])
    d_planes[:3], d_planes[3:6] = d_shading * planes[3:6], d_shading * planes[:3]
