"""The gradient of MoRe's energy, and Adam's step. docs/monocular.md states the terms.

Every length in it is rounded into a parabola near 0, so that the optimiser can come to rest. These formulas read no
memory, so every device shares them. A node is a pair of vectors, its point and its normal, and so is its gradient.
"""

from typing import Any, TypeAlias

from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, maximum, minimum
from fewsplat.kernels.vectors import Vector, dot, mix, plus, scaled

PLANAR, RAY, SIMILAR, NORMAL, BEND = 30.0, 50.0, 0.1, 10.0, 0.5
POINT_SOFTNESS, NORMAL_SOFTNESS = 2e-4, 2e-2
BETA1, BETA2 = 0.8, 0.99
_FLOOR = 1e-2  # a gradient this small is at rest. It also keeps the moments out of the slow denormal range

Node: TypeAlias = tuple[Vector, Vector]


@inline
def own_terms(own: Node, live: Lanes, given: Any, frame: Any, d_frame: Any) -> tuple[Node, Any]:
    """The gradient of the terms that have no edge, and `d_frame` with theirs added.

    `given` is the pixel's ray, normal and radius. `frame` is seven numbers: the view's camera centre, mean point and
    scale. `d_frame` is the gradients of the last two.
    """
    (point, normal), (ray, given_normal, given_radius) = own, given
    seen = _minus(point, (frame[0], frame[1], frame[2]))
    astray = _d_length(live * RAY, mix(1.0, seen, -dot(seen, ray), ray), POINT_SOFTNESS)
    spoke = _minus(point, (frame[3], frame[4], frame[5]))
    radius = maximum(dot(spoke, spoke), 1e-20).sqrt()
    stretch = live * SIMILAR * _d_abs(radius - given_radius * frame[6])
    outward = scaled(stretch / radius, spoke)
    sums = plus(astray, outward), _d_length(live * NORMAL, _minus(normal, given_normal), NORMAL_SOFTNESS)
    return sums, (_minus(d_frame[0], outward), d_frame[1] - stretch * given_radius)


@inline
def with_side(own: Node, other: Node, weight: Lanes, sums: Node) -> Node:
    """`sums`, and the gradient of the edge to a neighbouring pixel."""
    return _with_edge(own, other, weight * PLANAR, weight * PLANAR * (2 * BEND), sums)


@inline
def with_nearest(own: Node, other: Node, weight: Lanes, sums: Node) -> Node:
    """`sums`, and the gradient of the edge to a point of another view."""
    return _with_edge(own, other, weight * (2 * PLANAR), weight * (2 * PLANAR) * BEND, sums)


@inline
def match_terms(near: Node, far: Node, strength: Lanes) -> tuple[Vector, Vector, Vector]:
    """The gradients of the far point (the near one's is its negative), the far normal and the near normal."""
    weight, step = strength * PLANAR, _minus(far[0], near[0])
    pull = weight * _d_abs(dot(near[1], step))
    turn = _d_length(weight * BEND, _minus(far[1], near[1]), NORMAL_SOFTNESS)
    return scaled(pull, near[1]), turn, mix(pull, step, -1.0, turn)


@inline
def moments(first: Lanes, second: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    return BETA1 * first + (1 - BETA1) * d, BETA2 * second + (1 - BETA2) * (d * d + _FLOOR**2)


@inline
def stepped(value: Lanes, rate: Lanes, first: Lanes, second: Lanes) -> Lanes:
    return value - rate * first / second.sqrt()


@inline
def unit(normal: Vector) -> Vector:
    return scaled(1.0 / maximum(dot(normal, normal), 1e-12).sqrt(), normal)


@inline
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def _d_abs(x: Lanes) -> Lanes:
    return minimum(maximum(x * (1 / POINT_SOFTNESS), -1.0), 1.0)


@inline
def _d_length(weight: Lanes, x: Vector, softness: float) -> Vector:
    return scaled(weight / maximum(dot(x, x), softness * softness).sqrt(), x)


@inline
def _with_edge(own: Node, other: Node, planar: Lanes, bend: Lanes, sums: Node) -> Node:
    """Adds the gradient, at one end, of `planar (|n.step| + |m.step|) + bend |n - m|`."""
    (point, normal), (their_point, their_normal), (d_point, d_normal) = own, other, sums
    step = _minus(their_point, point)
    mine, theirs = planar * _d_abs(dot(normal, step)), planar * _d_abs(dot(their_normal, step))
    turn = _d_length(bend, _minus(normal, their_normal), NORMAL_SOFTNESS)
    return _minus(d_point, mix(mine, normal, theirs, their_normal)), plus(d_normal, mix(mine, step, 1.0, turn))
