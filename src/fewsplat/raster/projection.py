"""A 3D Gaussian's footprint on the image, and its gradient. Operators and methods only, for every device.

A footprint is held whitened. At an offset (dx, dy) from its centre, with u = ux dx + uy dy and v = vy dy,
its falloff is 2 ** -(u^2 + v^2). Unlike a conic, this loses no precision on needle-shaped Gaussians.
"""

from typing import TypeAlias

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes
from fewsplat.kernels.vectors import Matrix, Vector, cross, dot, mix, scaled

Quaternion: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]

MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.99
MIN_TRANSMITTANCE = 1e-4
LOG2_MIN_ALPHA = -7.994353436858858
TWO_LN2 = 1.3862943611198906


@inline
def rotation(q: Quaternion) -> Matrix:
    """The rotation of a quaternion of any length but zero."""
    w, x, y, z = q
    k = 2.0 / (w * w + x * x + y * y + z * z)
    return (
        (1.0 - k * (y * y + z * z), k * (x * y - w * z), k * (x * z + w * y)),
        (k * (x * y + w * z), 1.0 - k * (x * x + z * z), k * (y * z - w * x)),
        (k * (x * z - w * y), k * (y * z + w * x), 1.0 - k * (x * x + y * y)),
    )


@inline
def rotation_backward(q: Quaternion, d: Matrix) -> Quaternion:
    w, x, y, z = q
    k = 2.0 / (w * w + x * x + y * y + z * z)
    turn_x, turn_y, turn_z = d[2][1] - d[1][2], d[0][2] - d[2][0], d[1][0] - d[0][1]
    xy, xz, yz = d[0][1] + d[1][0], d[0][2] + d[2][0], d[1][2] + d[2][1]
    dw = x * turn_x + y * turn_y + z * turn_z
    dx = w * turn_x + y * xy + z * xz - 2.0 * x * (d[1][1] + d[2][2])
    dy = w * turn_y + x * xy + z * yz - 2.0 * y * (d[0][0] + d[2][2])
    dz = w * turn_z + x * xz + y * yz - 2.0 * z * (d[0][0] + d[1][1])
    along = 0.5 * k * (w * dw + x * dx + y * dy + z * dz)  # a change of length turns nothing
    return k * (dw - along * w), k * (dx - along * x), k * (dy - along * y), k * (dz - along * z)


@inline
def flatten(axes: Matrix, slope_x: Lanes, slope_y: Lanes, zoom_x: Lanes, zoom_y: Lanes) -> tuple[Vector, Vector]:
    """The image x and y of a Gaussian's three scaled axes, the columns of `axes` in the camera's frame.

    The slopes are x/z and y/z of its centre, and the zooms fx/z and fy/z.
    """
    return mix(zoom_x, axes[0], -zoom_x * slope_x, axes[2]), mix(zoom_y, axes[1], -zoom_y * slope_y, axes[2])


@inline
def flatten_backward(
    d_xs: Vector, d_ys: Vector, slope_x: Lanes, slope_y: Lanes, zoom_x: Lanes, zoom_y: Lanes
) -> Matrix:
    """The gradient of `axes`."""
    return scaled(zoom_x, d_xs), scaled(zoom_y, d_ys), mix(-zoom_x * slope_x, d_xs, -zoom_y * slope_y, d_ys)


@inline
def whiten(xs: Vector, ys: Vector, dilation: Lanes) -> Vector:
    """(ux, uy, vy) of flattened axes, with `dilation` square pixels added to the covariance."""
    normal = cross(xs, ys)
    var_y = dot(ys, ys) + dilation
    determinant = dot(normal, normal) + dilation * (dot(xs, xs) + var_y)
    vy = (1.0 / (TWO_LN2 * var_y)).sqrt()
    ux = (var_y / (TWO_LN2 * determinant)).sqrt()
    return ux, -ux * dot(xs, ys) / var_y, vy


@inline
def whiten_backward(
    xs: Vector, ys: Vector, whitening: Vector, first: tuple[Lanes, Lanes], second: Vector
) -> tuple[Lanes, Lanes, Vector, Vector]:
    """Gradients of the centre's x and y and of the flattened axes.

    With q the gradient of a pixel's log alpha, `first` is the sum over pixels of q (u, v), and `second`
    that of q (uu, uv, vv).
    """
    ux, uy, vy = scaled(TWO_LN2, whitening)
    uu, uv, vv = second
    us, vs = mix(ux, xs, uy, ys), scaled(vy, ys)
    d_us, d_vs = mix(uu, us, uv, vs), mix(uv, us, vv, vs)
    return ux * first[0], uy * first[0] + vy * first[1], scaled(ux, d_us), mix(uy, d_us, vy, d_vs)
