"""3-vectors as tuples of lanes, and 3x3 matrices as tuples of rows. Operators only."""

from typing import Any, TypeAlias

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats

Vector: TypeAlias = tuple[Lanes, Lanes, Lanes]
Matrix: TypeAlias = tuple[Vector, Vector, Vector]


@inline
def broadcast(values: Any, start: int) -> Vector:
    """Three consecutive scalars, each in all lanes."""
    return floats(values[start]), floats(values[start + 1]), floats(values[start + 2])


@inline
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def scaled(k: Lanes, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@inline
def each_times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def mix(j: Lanes, a: Vector, k: Lanes, b: Vector) -> Vector:
    """j a + k b."""
    return j * a[0] + k * b[0], j * a[1] + k * b[1], j * a[2] + k * b[2]


@inline
def apply(m: Matrix, a: Vector) -> Vector:
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@inline
def transposed(m: Matrix) -> Matrix:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@inline
def product(m: Matrix, n: Matrix) -> Matrix:
    columns = transposed(n)
    return apply(columns, m[0]), apply(columns, m[1]), apply(columns, m[2])
