"""Random rooms, heaps and streets, built of boxes, balls and cylinders. Metres; y is up from the ground."""

import math
from dataclasses import dataclass, field

import numpy as np

BOX, BALL, CYLINDER = range(3)
Triple = tuple[float, float, float]


@dataclass
class Layout:
    rng: np.random.Generator
    eye: Triple = (0, 0, 0)
    pitch: float = 0  # radians below the horizon
    yaw: float = 0
    zoom: float = 1
    outdoors: bool = False
    shapes: list[tuple[float, ...]] = field(default_factory=list)  # kind, material, centre, half sizes, angles
    materials: int = 0
    _origin: tuple[float, float, float, float] = (0, 0, 0, 0)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def times(self, low: int, high: int) -> range:
        return range(int(self.between(low, high + 1)))

    def material(self) -> int:
        self.materials += 1
        return self.materials - 1

    def stand(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> None:
        """Shapes added from now on are placed relative to this."""
        self._origin = x, y, z, yaw

    def add(self, kind: int, material: int, centre: Triple, half: Triple, tilt: float = 0, turn: float = 0) -> None:
        (x, y, z, yaw), (a, b, c) = self._origin, centre
        x, z = x + a * math.cos(yaw) + c * math.sin(yaw), z - a * math.sin(yaw) + c * math.cos(yaw)
        self.shapes.append((kind, material, x, y + b, z, *half, yaw + turn, tilt))


def draw(rng: np.random.Generator) -> Layout:
    layout = Layout(rng)
    (_room, _room, _room, _heap, _street)[rng.integers(5)](layout)
    return layout


def _things(s: Layout, count: range, width: float, level: float, depth: float, size: float) -> None:
    """Small objects on a surface."""
    for _ in count:
        half = size * s.between(0.2, 1), size * s.between(0.1, 1.5), size * s.between(0.2, 1)
        centre = s.between(-width, width), level + half[1], s.between(-depth, depth)
        s.add(int(s.between(0, 3)), s.material(), centre, half, 0, s.between(-0.6, 0.6))


def _legs(s: Layout, material: int, width: float, height: float, depth: float) -> None:
    thick = s.between(0.012, 0.04)
    for x in (thick - width, width - thick):
        for z in (thick - depth, depth - thick):
            s.add(BOX, material, (x, height / 2, z), (thick, height / 2, thick))


def _table(s: Layout) -> None:
    wood, width, height, depth = s.material(), s.between(0.3, 1), s.between(0.4, 0.9), s.between(0.25, 0.55)
    s.add(BOX if s.between(0, 1) < 0.8 else CYLINDER, wood, (0, height, 0), (width, s.between(0.015, 0.04), depth))
    _legs(s, wood, 0.9 * width, height, 0.9 * depth)
    _things(s, s.times(0, 9), 0.85 * width, height + 0.02, 0.85 * depth, s.between(0.07, 0.2))


def _chair(s: Layout) -> None:
    wood, top, slats = s.material(), s.between(0.8, 1.1), int(s.between(1, 6))
    _legs(s, wood, 0.22, 0.45, 0.22)
    s.add(BOX, wood if s.between(0, 1) < 0.5 else s.material(), (0, 0.45, 0), (0.23, 0.03, 0.23))
    s.add(BOX, wood, (0, top, 0.22), (0.23, s.between(0.03, 0.15), 0.02))
    for x in np.linspace(-0.21, 0.21, slats + 1):
        s.add(BOX, wood, (x, 0.22 + top / 2, 0.22), (0.02, top / 2 - 0.22, 0.015))


def _shelves(s: Layout) -> None:
    wood, width, height, depth = s.material(), s.between(0.3, 0.8), s.between(0.8, 2.2), s.between(0.12, 0.25)
    for x in (-width, width):
        s.add(BOX, wood, (x, height / 2, 0), (0.015, height / 2, depth))
    for level in np.arange(height, 0, -s.between(0.3, 0.5)):
        s.add(BOX, wood, (0, level, 0), (width, 0.015, depth))
        _things(s, s.times(0, 6), 0.85 * width, level, 0.4 * depth, 0.11)


def _cabinet(s: Layout) -> None:
    width, height, depth = s.between(0.2, 1), s.between(0.2, 1), s.between(0.2, 0.4)
    s.add(BOX, s.material(), (0, height, 0), (width, height, depth))
    front, doors = s.material(), int(s.between(0, 4))
    for door in range(doors):
        s.add(
            BOX,
            front,
            ((2 * door + 1 - doors) * width / doors, height, 0),
            (0.9 * width / doors, 0.9 * height, depth + 0.01),
        )
    _things(s, s.times(0, 5), 0.8 * width, 2 * height, 0.7 * depth, 0.15)


def _sofa(s: Layout) -> None:
    cloth, width, depth = s.material(), s.between(0.35, 1.1), s.between(0.4, 0.9)
    s.add(BOX, cloth, (0, 0.22, 0), (width, 0.22, depth))
    s.add(BOX, cloth, (0, 0.5, depth), (width, 0.45, 0.12), s.between(0, 0.25))
    for x in (-width, width):
        s.add(int(s.between(0, 2)), cloth, (x, 0.35, 0), (0.14, 0.35, depth))
    _things(s, s.times(0, 3), 0.8 * width, 0.4, 0.7 * depth, 0.25)


def _cluster(s: Layout, centre: Triple, radius: float, leafy: bool) -> None:
    """A plant's crown, or a machine of a few parts."""
    materials = [s.material() for _ in range(1 if leafy else 3)]
    for part, offset in enumerate(s.rng.normal(0, 0.45 * radius, (40 if leafy else int(s.between(2, 14)), 3))):
        a, b, c = radius * (0.3 if leafy else 0.7) * (0.06 + s.rng.random(3) ** (1 if leafy else 2))
        kind = BALL if leafy else int(s.between(0, 3))
        s.add(
            kind, materials[part % len(materials)], tuple(centre + offset), (a, b, c), s.between(0, 3), s.between(0, 6)
        )


def _plant(s: Layout, scale: float = 1) -> None:
    height = scale * s.between(0.4, 1.6)
    s.add(CYLINDER, s.material(), (0, height / 2, 0), (0.035 * scale, height / 2, 0.035 * scale))
    _cluster(s, (0, height, 0), scale * s.between(0.25, 0.6), s.between(0, 1) < 0.7)


def _room(s: Layout) -> None:
    width, depth, height, paint = (s.between(0.8, 3.5), 1.2 * 5 ** s.between(0, 1), s.between(2.3, 3.6), s.material())
    s.add(BOX, s.material(), (0, -0.1, 0), (20, 0.1, 20))
    s.add(BOX, paint, (0, height + 0.1, 0), (20, 0.1, 20))
    for quarter, (length, away) in enumerate([(width, depth), (depth, width)] * 2):
        yaw = quarter * math.pi / 2
        s.stand(away * math.sin(yaw), 0, away * math.cos(yaw), yaw)
        wall, door, gap = (
            paint if s.between(0, 1) < 0.7 else s.material(),
            s.between(-length, length),
            0.5 * s.rng.integers(2),
        )
        for side in (-1, 1):
            s.add(BOX, wall, (door + side * (gap + 9), 2, 0.06), (9, 2, 0.06))
        s.add(BOX, wall, (door, 3, 0.06), (gap + 0.01, 0.95, 0.05))
        s.add(BOX, s.material(), (0, 2, s.between(1, 3)), (20, 2, 0.1))
        for _ in s.times(0, 2 + int(length)):
            half = s.between(0.1, 0.6), s.between(0.1, 0.7), 0.01 if s.between(0, 1) < 0.75 else 0.3
            s.add(BOX, s.material(), (s.between(-length, length), s.between(0.9, 2), 0), half)
        for _ in s.times(0, int(1 + 1.3 * length)):
            along, out = s.between(-length, length), away - 0.3
            s.stand(out * math.sin(yaw) + along * math.cos(yaw), 0, out * math.cos(yaw) - along * math.sin(yaw), yaw)
            (_shelves, _cabinet, _cabinet, _sofa, _table, _plant)[s.rng.integers(6)](s)
    s.eye = s.between(-0.6, 0.6) * width, s.between(0.8, 1.8), -s.between(0.3, 0.8) * depth
    s.pitch, s.yaw = s.between(-0.08, 0.55), s.between(-0.7, 0.7) - 0.5 * s.eye[0] / width
    for _ in s.times(0, int(2 + 1.5 * width * depth**0.5)):
        s.stand(s.between(-width, width), 0, s.between(s.eye[2] + 1.1, max(depth, s.eye[2] + 1.2)), s.between(0, 6.3))
        (_table, _table, _chair, _chair, _chair, _sofa, _cabinet, _plant)[s.rng.integers(8)](s)
        if s.between(0, 1) < 0.3:
            s.add(BOX, s.material(), (0, 0, 0), (s.between(0.3, 1), 0.005, s.between(0.3, 1)))


def _heap(s: Layout) -> None:
    """Things seen from close by."""
    back = s.between(1.8, 4)
    s.add(BOX, s.material(), (0, -0.1, 0), (20, 0.1, 20))
    s.add(BOX, s.material(), (0, 0, back), (20, 20, 0.1), 0, s.between(-0.5, 0.5))
    s.eye, s.pitch = (0, s.between(0.5, 1.4), -0.8), s.between(0.1, 0.7)
    for _ in s.times(3, 14):
        z = s.between(0.5, back)
        s.stand(s.between(-0.6, 0.6) * (z + 0.8), 0, z, s.between(0, 6.3))
        if s.between(0, 1) < 0.5:
            _cluster(s, (0, s.between(0.1, 0.8), 0), s.between(0.2, 0.6), s.between(0, 1) < 0.2)
        else:
            (_table, _chair, _shelves, _plant, _cabinet)[s.rng.integers(5)](s)
    s.stand(0, 0, back / 2)
    _things(s, s.times(0, 25), 1.5, 0, back / 2, 0.15)


def _street(s: Layout) -> None:
    s.outdoors, s.eye, s.pitch, s.yaw = (True, (0, s.between(1.3, 2), 0), s.between(-0.02, 0.12), s.between(-0.4, 0.4))
    s.add(BOX, s.material(), (0, -0.1, 0), (300, 0.1, 300))
    for _ in s.times(0, 8):
        s.add(
            BOX,
            s.material(),
            (s.between(-8, 8), 0, s.between(0, 40)),
            (2 * s.between(0.2, 1) ** 2, 0.01, s.between(1, 40)),
        )
    s.add(BOX, s.material(), (0, 0, s.between(25, 110)), (100, s.between(2, 15), 1))
    for side in (-1, 1):
        kerb = s.between(3, 12)
        for _ in s.times(0, 6):
            s.stand(side * (kerb + s.between(5, 10)), 0, s.between(3, 70))
            s.add(BOX, s.material(), (0, 0, 0), (4, s.between(1, 12), s.between(3, 12)))
        for _ in s.times(0, 9):
            s.stand(side * (kerb + s.between(-1, 6)), 0, s.between(5, 60))
            _plant(s, s.between(1.5, 5))
        for _ in s.times(0, 5):
            s.stand(side * s.between(1, kerb), 0, s.between(6, 45), s.between(-0.2, 0.2))
            body, tall = s.material(), s.between(0.3, 0.6)
            s.add(BOX, body, (0, 0.25 + tall, 0), (0.85, tall, 2))
            s.add(int(s.between(0, 2)), s.material(), (0, 0.3 + 2 * tall, 0), (0.78, 0.5, 1.3))
            _legs(s, body, 0.8, 0.3, 1.4)
        for _ in s.times(0, 5):
            s.stand(side * s.between(1, kerb + 2), 0, s.between(5, 40))
            thick = s.between(0.04, 0.25)
            s.add(CYLINDER, s.material(), (0, 0, 0), (thick, 0.4 / thick, thick))


def indoors(rng: np.random.Generator) -> Layout:
    layout = Layout(rng, zoom=rng.uniform(0.85, 1.4))
    (_room, _room, _heap)[rng.integers(3)](layout)
    return layout


def drive(rng: np.random.Generator) -> Layout:
    """A street with hedges, rails, fences, signs and parked cars, in any direction that a wide lens covers."""
    s = Layout(rng)
    _street(s)
    s.yaw = s.between(-0.6, 0.6)
    for side in (-1, 1):
        s.stand(side * s.between(2.5, 9), 0, 0, s.between(-0.08, 0.08))
        paint, kind, length = s.material(), s.between(0, 1), s.between(10, 60)
        if kind < 0.35:
            height, gap, thick = s.between(0.6, 1.8), s.between(0.5, 3), s.between(0.03, 0.08)
            s.add(BOX, paint, (0, height, length / 2), (0.04, s.between(0.03, 0.18), length / 2))
            for z in np.arange(3, length, gap):
                s.add(BOX, paint, (0, height / 2, z), (thick, height / 2, thick))
        elif kind < 0.55:
            s.add(BOX, paint, (side, 0, length / 2), (s.between(0.1, 0.8), s.between(0.4, 2), length / 2))
        elif kind < 0.8:
            for z in np.arange(s.between(4, 10), length, s.between(5, 8)):
                s.add(BOX, (body := s.material()), (0, 0.55, z), (0.85, 0.35, 2))
                s.add(BALL, body, (0, 0.85, z), (0.9, 0.7, 1.7))
        for _ in s.times(0, 7):
            _cluster(s, (side * s.between(1.5, 12), s.between(0.3, 2.5), s.between(6, 50)), s.between(1, 3), True)
        for _ in s.times(0, 2):
            x, z = side * s.between(0, 2), s.between(8, 40)
            s.add(CYLINDER, paint, (x, 1.2, z), (0.05, 1.2, 0.05))
            s.add(BOX, s.material(), (x, 2.3, z), (s.between(0.2, 0.6), 0.35, 0.06))
    return s


def close_drive(rng: np.random.Generator) -> Layout:
    """As a piece of the finer grid that a dense scan gets."""
    layout = drive(rng)
    layout.zoom, layout.pitch = 2.6, layout.between(0, 0.1)
    return layout
