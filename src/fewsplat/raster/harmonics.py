"""Real spherical harmonics to degree 3, in the order and signs of 3DGS files. Operators only."""

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats, maximum
from fewsplat.kernels.vectors import Vector, dot, mix, scaled

DC = 0.28209479177387814
_A = 0.4886025119029199
_B0, _B1, _B2 = 1.0925484305920792, 0.31539156525252005, 0.5462742152960396
_C0, _C1, _C2 = 0.5900435899266435, 2.890611442640554, 0.4570457994644658
_C3, _C4 = 0.3731763325901154, 1.445305721320277


@inline
def sight(mean: Vector, centre: Vector) -> tuple[Vector, Lanes]:
    """The unit direction from a camera's centre, and one over the distance."""
    offset = mix(floats(1.0), mean, floats(-1.0), centre)
    nearness = 1.0 / maximum(dot(offset, offset), 1e-30).sqrt()
    return scaled(nearness, offset), nearness


@inline
def harmonics(direction: Vector) -> tuple[Lanes, ...]:
    """The fifteen harmonics after the constant one, at a unit direction."""
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    return (
        -_A * y,
        _A * z,
        -_A * x,
        _B0 * x * y,
        -_B0 * y * z,
        _B1 * (3.0 * zz - 1.0),
        -_B0 * x * z,
        _B2 * (xx - yy),
        -_C0 * y * (3.0 * xx - yy),
        _C1 * x * y * z,
        -_C2 * y * (5.0 * zz - 1.0),
        _C3 * z * (5.0 * zz - 3.0),
        -_C2 * x * (5.0 * zz - 1.0),
        _C4 * z * (xx - yy),
        -_C0 * x * (xx - 3.0 * yy),
    )


@inline
def harmonics_backward(direction: Vector, nearness: Lanes, d: tuple[Lanes, ...]) -> Vector:
    """The mean's gradient, from its `sight` and the fifteen harmonics' gradients."""
    x, y, z = direction
    xy, xz, yz, split, band = x * y, x * z, y * z, x * x - y * y, 5.0 * z * z - 1.0
    dx = -_A * d[2] + _B0 * (y * d[3] - z * d[6]) + 2.0 * _B2 * x * d[7]
    dx += -_C0 * (6.0 * xy * d[8] + 3.0 * split * d[14]) + _C1 * yz * d[9]
    dx += -_C2 * band * d[12] + 2.0 * _C4 * xz * d[13]
    dy = -_A * d[0] + _B0 * (x * d[3] - z * d[4]) - 2.0 * _B2 * y * d[7]
    dy += _C0 * (6.0 * xy * d[14] - 3.0 * split * d[8]) + _C1 * xz * d[9]
    dy += -_C2 * band * d[10] - 2.0 * _C4 * yz * d[13]
    dz = _A * d[1] - _B0 * (y * d[4] + x * d[6]) + 6.0 * _B1 * z * d[5]
    dz += _C1 * xy * d[9] - 10.0 * _C2 * (yz * d[10] + xz * d[12])
    dz += 3.0 * _C3 * band * d[11] + _C4 * split * d[13]
    return mix(nearness, (dx, dy, dz), -nearness * dot((dx, dy, dz), direction), direction)
