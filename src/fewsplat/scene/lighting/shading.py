"""Blended surface properties and a light become sRGB colour, pixel by pixel; and the gradients back."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, total
from fewsplat.kernels.memory import load, stack, store, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import chunk_range, set_row, vector
from fewsplat.raster.cpu.rasteriser import chunks
from fewsplat.scene.lighting.formulas import Surface, light_values, shaded, shaded_backward

# A surface's channels: reflectance in sRGB's coding, the normal, the share of the sky that reaches it, how
# far it is clutter (a blur that stands in for crowds), and the share of the sun that reaches it.
NORMAL, OPENNESS, CLUTTER, VISIBILITY, CHANNELS = 3, 6, 7, 8, 9
# A light's values, three of each: the sun's linear colour, the sky's, how the sky's light leans, the
# photo's black level, how much brighter its clutter is, and the unit direction to the sun.
SUN, SKY, LEAN, BLACK, TINT, DIRECTION = (slice(start, start + 3) for start in range(0, 18, 3))
VALUES = 18
_SUMS = VALUES * LANES


def to_linear(coded: Array) -> Array:
    return np.where(coded > 0.04045, ((np.maximum(coded, 0) + 0.055) / 1.055) ** 2.4, coded / 12.92)


def to_srgb(linear: Array) -> Array:
    return np.where(linear > 0.0031308, 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055, 12.92 * linear)


@inline
def _surface(planes: Array, i: int) -> Surface:
    return vector(planes, i), vector(planes[NORMAL:], i), vector(planes[OPENNESS:], i)


@kernel
def _shade(queue: Array, surface: Array, light: Array, colour: Array) -> None:
    for job in jobs(queue):
        for i in chunk_range(job, surface.shape[1]):
            for c, value in enumerate(shaded(_surface(surface, i), light_values(light))):
                set_row(colour, c, i, value)


@kernel
def _shade_backward(
    queue: Array, surface: Array, light: Array, d_colour: Array, d_surface: Array, d_light: Array
) -> None:
    sums = stack(np.float32, _SUMS)
    for job in jobs(queue):
        for k in range(VALUES):
            store(sums, LANES * k, 0.0)
        for i in chunk_range(job, surface.shape[1]):
            d_channels, d_values = shaded_backward(_surface(surface, i), light_values(light), vector(d_colour, i))
            for k, value in enumerate(d_channels):
                set_row(d_surface, k, i, value)
            for k, value in enumerate(d_values):
                store(sums, LANES * k, load(sums, LANES * k) + value)
        for k in range(VALUES):
            d_light[job, k] = total(load(sums, LANES * k))


def shade(surface: Array, light: Array) -> Array:
    """(9, ...) surface channels to (3, ...) colours. Each channel's size is a multiple of sixteen."""
    colour, flat = zeros((3, *surface.shape[1:])), surface.reshape(CHANNELS, -1)
    run(_shade, chunks(flat.shape[1]), flat, light.astype(np.float32), colour.reshape(3, -1))
    return colour


def shade_backward(surface: Array, light: Array, d_colour: Array, d_surface: Array) -> Array:
    """Write the surface's gradient, and return the light's. Clutter's and the sun direction's are 0."""
    flat = surface.reshape(CHANNELS, -1)
    d_light = np.empty((chunks(flat.shape[1]), VALUES))
    gradients = d_colour.reshape(3, -1), d_surface.reshape(CHANNELS, -1), d_light
    run(_shade_backward, len(d_light), flat, light.astype(np.float32), *gradients)
    return d_light.sum(axis=0)


def shadings(surface: Array, light: Array) -> tuple[Array, Array]:
    """The linear light (3, M) that the sun, were nothing in its way, and the sky cast on (9, M) surfaces."""
    light, normal = light.astype(np.float32), surface[NORMAL:OPENNESS]
    normal = normal / np.sqrt(np.einsum("ij,ij->j", normal, normal) + 1e-4)
    sun, sky = np.maximum(light[DIRECTION] @ normal, 0), surface[OPENNESS] * (1 + light[LEAN] @ normal)
    return np.outer(light[SUN], sun), np.outer(light[SKY], sky)
