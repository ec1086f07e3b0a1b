"""From one Gaussian's parameters to what the blend reads, and the gradients back. Both devices call these.

`view` is `Frustum.packed`. A record is a footprint's six values and then its channels. A record of gradients has the
same size: the moments 1, u, v, uu, uv and vv of the gradient of log alpha, and then the channels' gradients.
"""

from typing import Any

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, maximum, minimum, where
from fewsplat.kernels.vectors import (
    Matrix,
    Vector,
    apply,
    broadcast,
    dot,
    each_times,
    plus,
    product,
    scaled,
    transposed,
)
from fewsplat.raster import inputs as at
from fewsplat.raster.projection import (
    LOG2_MIN_ALPHA,
    MIN_ALPHA,
    Quaternion,
    flatten,
    flatten_backward,
    rotation,
    rotation_backward,
    whiten,
    whiten_backward,
)

X, Y, UX, UY, VY, LOG2_OPACITY, HEAD = range(7)


@inline
def camera_rotation(view: Any) -> Matrix:
    return broadcast(view, at.ROTATION), broadcast(view, at.ROTATION + 3), broadcast(view, at.ROTATION + 6)


@inline
def projected(mean: Vector, quat: Quaternion, scale: Vector, opacity: Lanes, activated: bool, view: Any) -> Any:
    """What `footprint` and `projected_backward` need. Working it out twice is quicker than storing it."""
    if not activated:
        scale, opacity = (scale[0].exp(), scale[1].exp(), scale[2].exp()), opacity.sigmoid()
    turn, camera = rotation(quat), camera_rotation(view)
    x, y, z = plus(apply(camera, mean), broadcast(view, at.TRANSLATION))
    shape = each_times(turn[0], scale), each_times(turn[1], scale), each_times(turn[2], scale)
    axes = product(camera, shape)
    inverse = 1.0 / z
    x, y = x * inverse, y * inverse
    lens = (
        minimum(maximum(x, view[at.MIN_SLOPE]), view[at.MAX_SLOPE]),
        minimum(maximum(y, view[at.MIN_SLOPE + 1]), view[at.MAX_SLOPE + 1]),
        view[at.FOCAL] * inverse,
        view[at.FOCAL + 1] * inverse,
    )
    xs, ys = flatten(axes, *lens)
    whitening = whiten(xs, ys, view[at.DILATION])
    return (x, y, z, opacity, xs, ys, whitening), (mean, scale, quat, turn, camera, shape, axes, lens)


@inline
def _pixel_span(centre: Lanes, radius: Lanes, size: Lanes) -> tuple[Lanes, Lanes]:
    """The first and last pixel whose centre lies within `radius`."""
    return maximum(-(0.5 + radius - centre).floor(), 0.0), minimum(size - 1.0, (centre + radius - 0.5).floor())


@inline
def footprint(gaussian: Any, view: Any) -> Any:
    """A record's six values, the depth, the pixels spanned in x and in y, and whether any of it shows."""
    x, y, z, opacity, _, _, (ux, uy, vy) = gaussian[0]
    x, y = x * view[at.FOCAL] + view[at.PRINCIPAL], y * view[at.FOCAL + 1] + view[at.PRINCIPAL + 1]
    log2_opacity = opacity.log2()
    reach = (log2_opacity - LOG2_MIN_ALPHA).sqrt() / vy
    across = _pixel_span(x, reach * (uy * uy + vy * vy).sqrt() / ux, view[at.SIZE])
    down = _pixel_span(y, reach, view[at.SIZE + 1])
    visible = (across[0] <= across[1]) & (down[0] <= down[1]) & (opacity >= MIN_ALPHA)
    visible &= (z > view[at.NEAR]) & (z < view[at.FAR]) & (ux > 0.0) & (vy > 0.0)
    visible &= (x + y + ux + uy + vy + opacity) * 0.0 == 0.0
    return (x, y, ux, uy, vy, log2_opacity), z, across, down, visible


@inline
def rim(uy: Lanes, vy: Lanes, log2_opacity: Lanes) -> Vector:
    """A footprint's outline, for `chord`: u^2 + v^2 on it, how u leans with v, and v at its rightmost point."""
    reach, lean = log2_opacity - (LOG2_MIN_ALPHA - 1e-3), -uy / vy
    return reach, lean, lean * (reach / (1.0 + lean * lean)).sqrt()


@inline
def chord(outline: Vector, upper: Lanes, lower: Lanes) -> tuple[Lanes, Lanes]:
    """The least and greatest ux dx inside the outline, for v from `upper` to `lower`; NaN if that band misses it."""
    reach, lean, widest = outline
    left, right = minimum(maximum(-widest, upper), lower), minimum(maximum(widest, upper), lower)
    return lean * left - (reach - left * left).sqrt(), lean * right + (reach - right * right).sqrt()


@inline
def projected_backward(gaussian: Any, activated: bool, view: Any, moments: Any, d_depth: Lanes) -> Any:
    """Gradients of the mean, quaternion, scale and opacity; then of the rotation's three rows and the translation."""
    (x, y, z, opacity, xs, ys, whitening), (mean, scale, quat, turn, camera, shape, axes, lens) = gaussian
    first, second = (moments[1], moments[2]), (moments[3], moments[4], moments[5])
    d_x, d_y, d_xs, d_ys = whiten_backward(xs, ys, whitening, first, second)
    d_axes = flatten_backward(d_xs, d_ys, *lens)
    d_x = d_x * view[at.FOCAL] - where(lens[0] == x, dot(d_axes[0], axes[2]), 0.0)
    d_y = d_y * view[at.FOCAL + 1] - where(lens[1] == y, dot(d_axes[1], axes[2]), 0.0)
    d_x, d_y, d_z = scaled(1.0 / z, (d_x, d_y, -(d_x * x + d_y * y + dot(d_xs, xs) + dot(d_ys, ys))))
    d_point = d_x, d_y, d_z + d_depth

    back = transposed(camera)
    d_shape = product(back, d_axes)
    d_scale = plus(each_times(d_shape[0], turn[0]), each_times(d_shape[1], turn[1]))
    d_scale = plus(d_scale, each_times(d_shape[2], turn[2]))
    d_turn = each_times(d_shape[0], scale), each_times(d_shape[1], scale), each_times(d_shape[2], scale)
    d_opacity = moments[0] / opacity
    if not activated:
        d_scale, d_opacity = each_times(d_scale, scale), moments[0] * (1.0 - opacity)
    d_pose = (
        plus(scaled(d_point[0], mean), apply(shape, d_axes[0])),
        plus(scaled(d_point[1], mean), apply(shape, d_axes[1])),
        plus(scaled(d_point[2], mean), apply(shape, d_axes[2])),
        d_point,
    )
    return apply(back, d_point), rotation_backward(quat, d_turn), d_scale, d_opacity, d_pose
