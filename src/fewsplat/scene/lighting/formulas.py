"""What happens to one pixel or one point, and its gradient. The CPU's and the GPU's kernels only loop over these."""

from typing import Any, TypeAlias

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats, ints, maximum, minimum, where
from fewsplat.kernels.vectors import Vector, broadcast, dot, mix, plus, scaled, transposed

Surface: TypeAlias = tuple[Vector, Vector, Vector]
"""Reflectance; the normal; and openness, clutter and visibility."""
Values: TypeAlias = tuple[Vector, Vector, Vector, Vector, Vector, Vector]
"""A light's sun, sky, lean, black, tint and direction."""
Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
_BIAS, LOOKUP = 12, 13  # a shadow map is read by a 3x4 projection, and then this one length


@inline
def light_values(light: Any) -> Values:
    sun, sky, lean = broadcast(light, 0), broadcast(light, 3), broadcast(light, 6)
    return sun, sky, lean, broadcast(light, 9), broadcast(light, 12), broadcast(light, 15)


@inline
def _decoded(coded: Lanes) -> tuple[Lanes, Lanes]:
    """sRGB to linear, and the slope."""
    base = (maximum(coded, 0.0) + 0.055) * (1 / 1.055)
    power, curved = (1.4 * base.log2()).exp2(), coded > 0.04045
    return where(curved, power * base, coded * (1 / 12.92)), where(curved, power * (2.4 / 1.055), 1 / 12.92)


@inline
def _coded(linear: Lanes) -> tuple[Lanes, Lanes]:
    """Linear to sRGB, and the slope."""
    base, curved = maximum(linear, 0.003), linear > 0.0031308
    power = 1.055 * (base.log2() * (1 / 2.4)).exp2()
    return where(curved, power - 0.055, 12.92 * linear), where(curved, power / (2.4 * base), 12.92)


@inline
def _facing(normal: Vector, light: Values) -> tuple[Vector, Lanes, Lanes, Lanes]:
    """The unit normal, one over its length before, and how squarely it faces the sun and the sky."""
    inverse = 1.0 / (dot(normal, normal) + 1e-4).sqrt()
    unit = scaled(inverse, normal)
    return unit, inverse, maximum(dot(unit, light[5]), 0.0), 1.0 + dot(unit, light[2])


@inline
def _channel(reflectance: Lanes, shading: Lanes, tint: Lanes, black: Lanes) -> Lanes:
    return minimum(_coded(_decoded(reflectance)[0] * shading * (1.0 + tint))[0] + black, 1.0)


@inline
def _channel_backward(reflectance: Lanes, shading: Lanes, tint: Lanes, d_colour: Lanes) -> Vector:
    """The gradient passes the clip at white, or a surface that overshot could never come back."""
    linear, slope = _decoded(reflectance)
    d_linear = d_colour * _coded(linear * shading * (1.0 + tint))[1]
    return d_linear * (1.0 + tint) * shading * slope, d_linear * (1.0 + tint) * linear, d_linear * linear * shading


@inline
def shaded(surface: Surface, light: Values) -> Vector:
    """The colour, in sRGB."""
    reflectance, normal, shares = surface
    _, _, to_sun, to_sky = _facing(normal, light)
    shading, tint = mix(shares[2] * to_sun, light[0], shares[0] * to_sky, light[1]), scaled(shares[1], light[4])
    return (
        _channel(reflectance[0], shading[0], tint[0], light[3][0]),
        _channel(reflectance[1], shading[1], tint[1], light[3][1]),
        _channel(reflectance[2], shading[2], tint[2], light[3][2]),
    )


@inline
def shaded_backward(surface: Surface, light: Values, d_colour: Vector) -> tuple[Any, Any]:
    """The gradients of the nine channels, and of the values before the direction. Clutter is given, and gets 0."""
    reflectance, normal, shares = surface
    unit, inverse, to_sun, to_sky = _facing(normal, light)
    sun, sky = shares[2] * to_sun, shares[0] * to_sky
    shading, tint = mix(sun, light[0], sky, light[1]), scaled(shares[1], light[4])
    red = _channel_backward(reflectance[0], shading[0], tint[0], d_colour[0])
    green = _channel_backward(reflectance[1], shading[1], tint[1], d_colour[1])
    blue = _channel_backward(reflectance[2], shading[2], tint[2], d_colour[2])
    d_reflectance, d_shading, d_tint = transposed((red, green, blue))
    d_sun, d_sky = dot(d_shading, light[0]), dot(d_shading, light[1])
    d_to_sun, d_to_sky = where(to_sun > 0.0, d_sun * shares[2], 0.0), d_sky * shares[0]
    d_unit = mix(d_to_sun, light[5], d_to_sky, light[2])
    d_normal = mix(inverse, d_unit, -inverse * dot(d_unit, unit), unit)
    d_light = scaled(sun, d_shading) + scaled(sky, d_shading) + scaled(d_to_sky, unit) + d_colour
    d_shares = d_sky * to_sky, 0.0 * d_sky, d_sun * to_sun
    return d_reflectance + d_normal + d_shares, d_light + scaled(shares[1], d_tint)


@inline
def texels(point: Vector, normal: Vector, lookup: Any, size: int) -> tuple[Four, Four, Lanes]:
    """The four places of a shadow map around a point, their weights, which are 0 off the map, and its depth."""
    lifted = plus(point, scaled(floats(lookup[_BIAS]), normal))
    z = dot(broadcast(lookup, 8), lifted) + lookup[11]
    x = (dot(broadcast(lookup, 0), lifted) + lookup[3]) / z - 0.5
    y = (dot(broadcast(lookup, 4), lifted) + lookup[7]) / z - 0.5
    inside = (x >= 0.0) & (y >= 0.0) & (x < size - 1.0) & (y < size - 1.0)
    x, y = where(inside, x, 0.0), where(inside, y, 0.0)
    at, right, lower = ints(y) * size + ints(x), x - x.floor(), y - y.floor()
    upper = where(inside, 1.0 - lower, 0.0)
    weights = upper * (1.0 - right), upper * right, lower * (1.0 - right), lower * right
    return (at, at + 1, at + size, at + size + 1), weights, z


@inline
def blocked(z: Lanes, depth: Lanes, alpha: Lanes, lookup: Any) -> Lanes:
    """How far one place of a shadow map, whose depth is times its alpha, shades a point at depth `z`."""
    behind = (z - depth / maximum(alpha, 1e-6)) / lookup[_BIAS] - 0.5
    return minimum(maximum(behind, 0.0), 1.0) * minimum(maximum(4.0 * alpha - 1.5, 0.0), 1.0)
