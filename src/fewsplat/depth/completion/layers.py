"""The network's layers as CPU kernels, so that completion starts without torch."""

from typing import Any

import numpy as np

from fewsplat.depth.completion.propagation import propagate
from fewsplat.depth.completion.regression import regress
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, maximum
from fewsplat.kernels.memory import load, padded, pointer, store
from fewsplat.kernels.threads import jobs, run

_RUN = 8  # pixels that share each load of the weights


class KernelLayers:
    """`model.Layers` for one picture. A weight is (out, rows * columns * in), with `out` a multiple of 16."""

    xp: Any = np
    regress, propagate = staticmethod(regress), staticmethod(propagate)

    def __init__(self, tensors: dict[str, Array]) -> None:
        self._tensors = {
            name: np.ascontiguousarray(values.reshape(len(values) // LANES, LANES, -1).swapaxes(1, 2), np.float32)
            for name, values in tensors.items()
        }

    def conv(self, name: str, x: Array, channels: int, size: int = 3, relu: bool = True, gain: float = 1.0) -> Array:
        (height, width, inputs), radius = x.shape, size // 2
        weight, bias, stride = (self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"], padded(width, _RUN))
        if weight.shape != (channels // LANES, size * size * inputs, LANES) or bias.size != channels:
            raise ValueError(f"the layer {name} has the wrong shape")
        framed = np.ascontiguousarray(x, np.float32)
        if radius or stride > width:
            framed = np.zeros((height + 2 * radius, stride + 2 * radius, inputs), np.float32)
            framed[radius : radius + height, radius : radius + width] = x
        result = np.empty((height, stride, channels), np.float32)
        run(_convolve, height, framed, weight, bias, size, np.float32(0 if relu else -np.inf), result)
        return result[:, :width]

    def planes(self, x: Array) -> Array:
        return np.ascontiguousarray(x.transpose(2, 0, 1))


@kernel
def _convolve(queue: Array, framed: Array, weight: Array, bias: Array, size: int, least: float, result: Array) -> None:
    inputs, (width, channels) = framed.shape[2], result.shape[1:]
    for v in jobs(queue):
        for group in range(channels // LANES):
            for u in range(0, width, _RUN):
                a = b = c = d = e = f = g = h = load(bias, group * LANES)
                for row in range(size):
                    x = pointer(framed, ((v + row) * framed.shape[1] + u) * inputs)
                    taps = pointer(weight, (group * size + row) * size * inputs * LANES)
                    for i in range(size * inputs):
                        w = load(taps, i * LANES)
                        a, b, c, d = (
                            a + w * x[i],
                            b + w * x[i + inputs],
                            c + w * x[i + 2 * inputs],
                            d + w * x[i + 3 * inputs],
                        )
                        e, f = e + w * x[i + 4 * inputs], f + w * x[i + 5 * inputs]
                        g, h = g + w * x[i + 6 * inputs], h + w * x[i + 7 * inputs]
                for i, value in enumerate((a, b, c, d, e, f, g, h)):
                    store(result, (v * width + u + i) * channels + group * LANES, maximum(least, value))
