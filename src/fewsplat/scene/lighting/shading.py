"""Blended surface properties and a light become sRGB colour, pixel by pixel; and the gradients back."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import Lanes, floats, maximum, minimum, total, where
from fewsplat.kernels.memory import load, stack, store, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector, dot, mix, scaled
from fewsplat.raster.cpu.layout import broadcast, chunk_range, row, set_row, vector
from fewsplat.raster.cpu.rasteriser import chunks

# A surface's channels: reflectance in sRGB's coding, the normal, the share of the sky that reaches it, how
# far it is clutter (a blur that stands in for crowds), and the share of the sun that reaches it.
NORMAL, OPENNESS, CLUTTER, VISIBILITY, CHANNELS = 3, 6, 7, 8, 9
# A light's values, three of each: the sun's linear colour, the sky's, how the sky's light leans, the
# photo's black level, how much brighter its clutter is, and the unit direction to the sun.
SUN, SKY, LEAN, BLACK, TINT, DIRECTION = (slice(start, start + 3) for start in range(0, 18, 3))
VALUES = 18
_SUN, _SKY, _LEAN, _BLACK, _TINT, _DIRECTION = range(0, VALUES, 3)


def to_linear(coded: Array) -> Array:
    return np.where(coded > 0.04045, ((np.maximum(coded, 0) + 0.055) / 1.055) ** 2.4, coded / 12.92)


def to_srgb(linear: Array) -> Array:
    return np.where(linear > 0.0031308, 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055, 12.92 * linear)


@inline
def _decoded(coded: Lanes) -> tuple[Lanes, Lanes]:
    """`to_linear` and its slope."""
    base = (maximum(coded, 0.0) + 0.055) * (1 / 1.055)
    power, curved = (1.4 * base.log2()).exp2(), coded > 0.04045
    return where(curved, power * base, coded * (1 / 12.92)), where(curved, power * (2.4 / 1.055), 1 / 12.92)


@inline
def _coded(linear: Lanes) -> tuple[Lanes, Lanes]:
    """`to_srgb` and its slope."""
    base, curved = maximum(linear, 0.003), linear > 0.0031308
    power = 1.055 * (base.log2() * (1 / 2.4)).exp2()
    return where(curved, power - 0.055, 12.92 * linear), where(curved, power / (2.4 * base), 12.92)


@inline
def _facing(surface: Array, i: int, light: Array) -> tuple[Vector, Lanes, Lanes, Lanes]:
    """The unit normal, one over its length before, and how squarely it faces the sun and the sky."""
    normal = vector(surface[NORMAL:], i)
    inverse = 1.0 / (dot(normal, normal) + 1e-4).sqrt()
    normal = scaled(inverse, normal)
    to_sun = maximum(dot(normal, broadcast(light, _DIRECTION)), 0.0)
    return normal, inverse, to_sun, 1.0 + dot(normal, broadcast(light, _LEAN))


@kernel
def _shade(queue: Array, surface: Array, light: Array, colour: Array) -> None:
    for job in jobs(queue):
        for i in chunk_range(job, surface.shape[1]):
            to_sun, to_sky = _facing(surface, i, light)[2:]
            sun, sky = row(surface, VISIBILITY, i) * to_sun, row(surface, OPENNESS, i) * to_sky
            for c in range(3):
                linear = _decoded(row(surface, c, i))[0] * (sun * light[_SUN + c] + sky * light[_SKY + c])
                linear *= 1.0 + row(surface, CLUTTER, i) * light[_TINT + c]
                set_row(colour, c, i, minimum(_coded(linear)[0] + light[_BLACK + c], 1.0))


@kernel
def _shade_backward(
    queue: Array, surface: Array, light: Array, d_colour: Array, d_surface: Array, d_light: Array
) -> None:
    sums = stack(np.float32, 512)
    for job in jobs(queue):
        for k in range(VALUES):
            store(sums, 16 * k, 0.0)
        for i in chunk_range(job, surface.shape[1]):
            normal, inverse, to_sun, to_sky = _facing(surface, i, light)
            visibility, openness = row(surface, VISIBILITY, i), row(surface, OPENNESS, i)
            clutter = row(surface, CLUTTER, i)
            sun, sky, d_sun, d_sky = visibility * to_sun, openness * to_sky, floats(0.0), floats(0.0)
            for c in range(3):
                reflectance, slope = _decoded(row(surface, c, i))
                shading, d_coded = sun * light[_SUN + c] + sky * light[_SKY + c], row(d_colour, c, i)
                # The gradient passes the clip at white, or a surface that overshot could never come back.
                tint = 1.0 + clutter * light[_TINT + c]
                d_tinted = d_coded * _coded(reflectance * shading * tint)[1]
                d_linear, d_tint = d_tinted * tint, d_tinted * reflectance * shading * clutter
                set_row(d_surface, c, i, d_linear * shading * slope)
                d_shading = d_linear * reflectance
                d_sun, d_sky = d_sun + d_shading * light[_SUN + c], d_sky + d_shading * light[_SKY + c]
                for k, part in ((_SUN, d_shading * sun), (_SKY, d_shading * sky), (_BLACK, d_coded), (_TINT, d_tint)):
                    store(sums, 16 * (k + c), load(sums, 16 * (k + c)) + part)
            set_row(d_surface, VISIBILITY, i, d_sun * to_sun)
            set_row(d_surface, CLUTTER, i, floats(0.0))
            set_row(d_surface, OPENNESS, i, d_sky * to_sky)
            d_sun, d_sky = (to_sun > 0.0) * (d_sun * visibility), d_sky * openness
            d_unit = mix(d_sun, broadcast(light, _DIRECTION), d_sky, broadcast(light, _LEAN))
            d_normal = mix(inverse, d_unit, -inverse * dot(d_unit, normal), normal)
            for c in range(3):
                set_row(d_surface, NORMAL + c, i, d_normal[c])
                store(sums, 16 * (_LEAN + c), load(sums, 16 * (_LEAN + c)) + d_sky * normal[c])
        for k in range(VALUES):
            d_light[job, k] = total(load(sums, 16 * k))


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
