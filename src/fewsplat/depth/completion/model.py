"""The completion network, written once over `Layers`: kernels run it, and torch trains it.

A U-Net reads the training-free fits and says where surfaces end and which measurements to believe. The fits
are made again with that. A head then blends them, and predicts the affinities of a last propagation.
"""

from typing import Any, Protocol

from fewsplat.depth.completion.guided import FLOOR, log_depths
from fewsplat.depth.completion.inputs import Inputs, summary

_WIDTHS, _BLOCKS = (16, 32, 48, 64, 96), (0, 1, 1, 1, 1)
_PROPAGATIONS = 4


class Layers(Protocol):
    """Feature maps are (..., H, W, C); other maps are (C, ..., H, W)."""

    xp: Any  # numpy or torch

    def conv(self, name: str, x: Any, channels: int, size: int = 3, relu: bool = True, gain: float = 1.0) -> Any:
        """A zero-padded convolution. `gain` scales its weights when they are first drawn."""

    def planes(self, x: Any) -> Any:
        """Feature maps as float32 maps, channels first."""

    def regress(self, weight: Any, q: Any, sampled: Any, guides: Any, ridge: Any, links: Any, slope: float) -> Any:
        """As `regression.regress`."""

    def propagate(self, start: Any, affinities: Any, steps: int) -> Any:
        """As `propagation.propagate`."""


def predict(layers: Layers, given: Inputs) -> Any:
    """(..., H, W) log depth."""
    xp = layers.xp
    stem = layers.conv("stem", given.features, 2 * _WIDTHS[0], 1)
    features = decode(layers, encode(layers, layers.conv("first", stem, _WIDTHS[0]), _WIDTHS, _BLOCKS))
    said = list(8 * xp.tanh(layers.planes(layers.conv("advice", features, 16, relu=False, gain=0.05)) / 8))

    weight = given.measured * xp.exp(said[0] + (1 + 0.3 * said[1]) * xp.log(given.credible + 1e-6)) + FLOOR
    reach = given.spacing * given.spacing
    edges = xp.exp(2 * xp.stack(said[2:4]) - 3 * given.contrast * xp.exp(0.3 * said[4]) - given.steps) + 1e-4
    relief = xp.stack([0 * reach, 0 * reach, 0.05 * said[5]])
    plane_ridge = given.plane_ridge * xp.exp(xp.stack([said[6], said[6], said[7]])) + 1e-5
    planes = layers.regress(
        weight,
        given.q,
        given.sampled_place + relief,
        given.place + relief,
        plane_ridge,
        _capped(0.5 * reach * edges),
        1.0,
    )
    edges, tint = xp.exp(2 * xp.stack(said[8:10]) - given.contrast) + 1e-4, 0.5 * xp.stack(said[10:13])
    colour_ridge = given.colour_ridge * xp.exp(0.3 * said[13])
    colours = layers.regress(
        weight, given.q, given.sampled_colour + tint, given.colour + tint, colour_ridge, _capped(reach * edges), 0.0
    )

    found = [each for fit in (planes, colours) for each in summary(xp, fit, given.start, given.spacing)]
    hidden = layers.conv("fits", xp.moveaxis(xp.stack(found), 0, -1), 16, relu=False) + layers.conv(
        "context", features, 16, 1, False
    )
    choice = layers.planes(layers.conv("choice", xp.clip(hidden, 0, None), 16, relu=False, gain=0.05))
    choice = list(xp.clip(choice, -12, 12))
    candidates = [*log_depths(xp, planes), *log_depths(xp, colours), given.start, -xp.log(given.q)]
    odds = [xp.exp(each) for each in choice[:6]]
    odds = [4 * odds[0], *odds[1:5], odds[5] * given.credible]
    blend = sum(a * b for a, b in zip(odds, candidates, strict=True)) / sum(odds)
    affinities = xp.exp(2 * xp.stack(choice[7:]))
    return layers.propagate(
        blend + 0.02 * choice[6] * given.spacing**0.5, affinities / affinities.sum(0), _PROPAGATIONS
    )


def encode(layers: Layers, x: Any, widths: tuple[int, ...], blocks: tuple[int, ...]) -> list[Any]:
    """Feature maps from full size down, each half the size of the last."""
    levels = []
    for level, (width, count) in enumerate(zip(widths, blocks, strict=True)):
        if level:
            *batch, rows, columns, channels = x.shape
            quads = x.reshape(*batch, rows // 2, 2, columns // 2, 2 * channels).swapaxes(-2, -3)
            x = layers.conv(f"halve{level}", quads.reshape(*batch, rows // 2, columns // 2, -1), width, 1, False, 0.7)
        for block in range(count):
            x = _residual(layers, f"down{level}_{block}", x)
        levels.append(x)
    return levels


def decode(layers: Layers, levels: list[Any]) -> Any:
    """One full-size feature map from `encode`'s."""
    x = levels[-1]
    for level in range(len(levels) - 2, -1, -1):
        *batch, rows, columns, channels = levels[level].shape
        coarse = layers.conv(f"double{level}", x, channels, 1, False, 0.5)[..., None, :, None, :]
        joined = levels[level].reshape(*batch, rows // 2, 2, columns // 2, 2, channels) + coarse
        x = _residual(layers, f"up{level}", joined.reshape(*batch, rows, columns, channels))
    return x


def _residual(layers: Layers, name: str, x: Any) -> Any:
    inner = layers.conv(f"{name}_a", x, x.shape[-1])
    return x + layers.conv(f"{name}_b", inner, x.shape[-1], relu=False, gain=0.2)


def _capped(links: Any) -> Any:
    """Beyond this a link joins its cells fully, and float32 would lose its gradient."""
    return links / (1 + links * 1e-4)
