"""The things that stand in a scene. Those that can be detected return their four corners."""

import numpy as np

from edge.arrays import Array
from edge.sim.painter import Painter

# Length, width and height in metres.
VEHICLE_SIZES = {
    "car": (4.4, 1.8, 1.4),
    "van": (5.2, 2.0, 2.1),
    "truck": (8.2, 2.4, 3.0),
    "bus": (11.0, 2.5, 3.1),
}
PAINTS = [
    (236, 236, 236),
    (190, 188, 184),
    (44, 40, 40),
    (44, 44, 186),
    (160, 86, 40),
    (60, 190, 226),
    (110, 106, 104),
]
GLASS = (58, 46, 38)


def _panel(
    place: Array, forward: Array, back: float, front: float, half_width: float, bevel: float = 0
) -> Array:
    """A rectangle along `forward`, with its corners cut by `bevel`."""
    side = [
        (back, half_width - bevel),
        (back + bevel, half_width),
        (front - bevel, half_width),
        (front, half_width - bevel),
    ]
    points = np.array(side + [(along, -across) for along, across in reversed(side)])
    return place + points @ np.array([forward, (-forward[1], forward[0])])


def _paint(painter: Painter) -> Array:
    return painter.vary(PAINTS[painter.random.integers(len(PAINTS))], 16)


def draw_vehicle(painter: Painter, label: str, place: Array, forward: Array) -> Array:
    length, width, height = np.array(VEHICLE_SIZES[label]) * painter.random.uniform(0.93, 1.07)
    paint = _paint(painter)

    def part(back: float, front: float, breadth: float, bevel: float) -> Array:
        return _panel(
            place,
            forward,
            (back - 0.5) * length,
            (front - 0.5) * length,
            breadth * width / 2,
            bevel,
        )

    painter.shadow(part(0, 1, 1.05, 0.3), height * 0.7)
    painter.fill(part(0, 1, 1, 0.3 if label == "car" else 0.15), paint * 0.82)
    painter.fill(part(0.02, 0.98, 0.86, 0.25), paint)
    if label == "car":
        painter.fill(part(0.14, 0.74, 0.86, 0.22), GLASS)
        painter.fill(part(0.26, 0.58, 0.72, 0.08), paint * 1.05)
    elif label == "van":
        painter.fill(part(0.7, 0.85, 0.86, 0.12), GLASS)
        painter.fill(part(0.03, 0.73, 0.8, 0.08), paint * 1.05)
    elif label == "truck":
        painter.fill(part(0.91, 0.97, 0.84, 0.06), GLASS)
        painter.fill(part(0.72, 0.78, 0.9, 0), (30, 30, 30))
        painter.fill(part(0, 0.74, 1, 0), _paint(painter))
    else:
        painter.fill(part(0.95, 0.99, 0.88, 0.06), GLASS)
        for start in 0.15, 0.45, 0.72:
            painter.fill(part(start, start + 0.12, 0.55, 0.1), paint * 0.6 + 50)
    return part(0, 1, 1, 0)[::2]


def draw_person(painter: Painter, place: Array) -> Array:
    """Seen slightly from the side, as people are anywhere but straight below the camera."""
    angle = painter.random.uniform(0, 2 * np.pi)
    up, stride = np.array([np.cos(angle), np.sin(angle)]), painter.random.uniform(0, 0.12)
    side = np.array([-up[1], up[0]])
    shirt, skin = _paint(painter), painter.vary((120, 150, 196), 40)
    painter.shadow(_panel(place, up, -0.55, -0.3, 0.18), 1.7)
    for sign in 1, -1:
        hip, shoulder = place + side * sign * 0.09, place + up * 0.3 + side * sign * 0.22
        painter.line(np.array([hip, hip - up * (0.45 + sign * stride)]), (70, 50, 40), 0.13)
        painter.line(np.array([shoulder, shoulder - up * (0.3 - sign * stride)]), skin, 0.08)
    painter.fill(_panel(place, up, -0.06, 0.38, 0.21, 0.06), shirt)
    painter.disc(place + up * 0.46, 0.11, (30, 32, 40))
    return _panel(place, up, -0.58, 0.58, 0.28)[::2]


def draw_building(painter: Painter, place: Array) -> None:
    random = painter.random
    forward, (half_length, half_width) = (
        np.eye(2)[random.integers(2)],
        random.uniform((3.5, 2.8), (5.5, 4)),
    )
    roof = painter.vary([(70, 90, 160), (110, 108, 110), (150, 120, 90)][random.integers(3)], 24)
    outline = _panel(place, forward, -half_length, half_length, half_width)
    painter.shadow(outline, 3.5)
    painter.fill(outline, roof)
    slope = place + forward[::-1] * half_width / 2
    painter.fill(_panel(slope, forward, -half_length, half_length, half_width / 2), roof * 0.78)
    painter.fill(_panel(slope, forward, 1, 1.7, 0.35), (150, 150, 156))


def draw_tree(painter: Painter, place: Array) -> None:
    random = painter.random
    radius, leaves = random.uniform(1.2, 2.5), painter.vary((44, 96, 56), 20)
    painter.shadow(_panel(place, np.eye(2)[0], -radius, radius, radius, radius * 0.55), 2)
    painter.disc(place, radius * 0.9, leaves * 0.6)
    for offset in random.normal(0, radius * 0.4, (45, 2)).clip(-radius * 0.8, radius * 0.8):
        light = 1 - 0.5 * offset @ painter.sun / radius + random.normal(0, 0.16)
        painter.disc(place + offset, radius * random.uniform(0.08, 0.24), leaves * light)
