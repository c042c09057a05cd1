"""A seeded patch of countryside seen from above, with the true place of every object."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.sim.painter import Painter
from edge.sim.sprites import draw_building, draw_person, draw_tree, draw_vehicle

METRES_PER_PIXEL = 0.05
ROAD_WIDTH = 8.0
GROUND_COLOURS = {
    "grass": (62, 118, 84),
    "field": (88, 146, 158),
    "soil": (84, 106, 130),
    "paving": (158, 160, 166),
    "wood": (48, 84, 58),
}
VEHICLE_SHARES = {"car": 0.64, "van": 0.14, "truck": 0.13, "bus": 0.09}


@dataclass(frozen=True, eq=False)
class Scene:
    """Metres run east and south from the picture's top left corner."""

    picture: Frame
    labels: tuple[str, ...]
    outlines: Array  # objects × 4 corners × (east, south)

    @property
    def extent(self) -> Array:
        return np.array(self.picture.shape[1::-1]) * METRES_PER_PIXEL

    def photograph(
        self, to_image: Array, width: int, height: int, into: Frame | None = None
    ) -> Frame:
        """The view of a camera whose 2×3 matrix `to_image` takes metres to pixels."""
        matrix = to_image * [METRES_PER_PIXEL, METRES_PER_PIXEL, 1]
        return cv2.warpAffine(
            self.picture, matrix, (width, height), into, borderValue=GROUND_COLOURS["grass"]
        )

    def boxes(self, to_image: Array) -> Array:
        """Every object's xyxy box in that view, whether it is in the frame or not."""
        corners = self.outlines @ to_image[:, :2].T + to_image[:, 2]
        return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1).astype(np.float32)


def looking_down(
    position: Array, heading: float, pixels_per_metre: float, size: tuple[int, int]
) -> Array:
    """The matrix of a camera above `position`, with `heading` (radians from north) at the top."""
    cos, sin = np.cos(heading), np.sin(heading)
    turn = np.array([[cos, sin], [-sin, cos]]) * pixels_per_metre
    return np.column_stack([turn, np.array(size) / 2 - turn @ position])


def make_scene(seed: int, east: float = 200.0, south: float = 130.0) -> Scene:
    painter = Painter(east, south, METRES_PER_PIXEL, np.random.default_rng(seed))
    random = painter.random
    columns, rows = _divide(east, 62, random), _divide(south, 44, random)
    plots = [
        (str(random.choice(list(GROUND_COLOURS))), np.array([left, top]), np.array([right, bottom]))
        for left, right in pairwise(columns)
        for top, bottom in pairwise(rows)
    ]
    for kind, low, high in plots:
        _draw_ground(painter, kind, low, high)
    roads = [(np.array([x, 0]), np.array([x, south])) for x in columns[1:-1]]
    roads += [(np.array([0, y]), np.array([east, y])) for y in rows[1:-1]]
    for width, colour in (
        (ROAD_WIDTH + 3, (170, 174, 178)),
        (ROAD_WIDTH, painter.vary((88, 86, 86))),
    ):
        for road in roads:
            painter.line(np.array(road), colour, width)
    painter.weather()

    objects = [each for road in roads for each in _fill_road(painter, *road)]
    margin = ROAD_WIDTH / 2 + 3
    for kind, low, high in plots:
        objects += _fill_plot(painter, kind, low + margin, high - margin)
    outlines = np.array([outline for _, outline in objects]).reshape(-1, 4, 2)
    return Scene(painter.finish(), tuple(label for label, _ in objects), outlines)


def _divide(length: float, spacing: float, random: np.random.Generator) -> Array:
    edges = np.linspace(0, length, max(round(length / spacing), 2) + 1)
    edges[1:-1] += random.uniform(-5, 5, len(edges) - 2)
    return edges


def _draw_ground(painter: Painter, kind: str, low: Array, high: Array) -> None:
    random, colour = painter.random, painter.vary(GROUND_COLOURS[kind], 22)
    painter.fill(np.array([low, (high[0], low[1]), high, (low[0], high[1])]), colour)
    if kind in ("field", "paving"):
        joint, step = painter.vary(colour * 0.85), random.uniform(0.8, 6)
        for x in np.arange(low[0], high[0], step):
            painter.line(np.array([(x, low[1]), (x, high[1])]), joint, 0.15)
        for y in np.arange(low[1], high[1], step) if kind == "paving" else ():
            painter.line(np.array([(low[0], y), (high[0], y)]), joint, 0.15)
    for _ in range(40):  # stones, stains and cracks, which must not pass for people
        spot, tone = random.uniform(low, high), painter.vary(colour * random.uniform(0.45, 1.35))
        if random.random() < 0.5:
            painter.disc(spot, random.uniform(0.08, 0.5), tone)
        else:
            painter.line(
                spot + random.normal(0, 0.4, (6, 2)).cumsum(0), tone, random.uniform(0.05, 0.2)
            )


def _fill_road(painter: Painter, start: Array, end: Array) -> list[tuple[str, Array]]:
    random, length = painter.random, float(np.linalg.norm(end - start))
    along = (end - start) / length
    across = np.array([-along[1], along[0]])
    for distance in np.arange(0, length, 6):
        dash = start + np.outer([distance, distance + 2.5], along)
        if painter.is_free(dash[0], 3):
            painter.line(dash, (215, 220, 220), 0.15)
    objects = []
    for side in 1, -1:
        for distance in random.uniform(6, length - 6, int(length / 26)):
            label = str(random.choice(list(VEHICLE_SHARES), p=list(VEHICLE_SHARES.values())))
            place = start + along * distance + across * side * ROAD_WIDTH / 4
            if painter.claim(place, 6 if label in ("bus", "truck") else 3):
                objects.append((label, draw_vehicle(painter, label, place, along * side)))
    return objects


def _fill_plot(painter: Painter, kind: str, low: Array, high: Array) -> list[tuple[str, Array]]:
    random = painter.random

    def places(count: int, radius: float) -> list[Array]:
        inset = np.minimum(radius, (high - low) / 2 - 0.1)
        tried = random.uniform(low + inset, high - inset, (count, 2))
        return [place for place in tried if painter.claim(place, radius)]

    for place in places(3 if kind in ("grass", "paving") else 0, 7):
        draw_building(painter, place)
    objects = []
    for place in places(7 if kind == "paving" else 0, 3):
        label, facing = str(random.choice(["car", "car", "van"])), random.normal(size=2)
        objects.append(
            (label, draw_vehicle(painter, label, place, facing / np.linalg.norm(facing)))
        )
    objects += [
        ("pedestrian", draw_person(painter, place))
        for place in places(int(random.integers(1, 6)), 1.5)
    ]
    for place in places({"wood": 60, "grass": 10}.get(kind, 2), 2.6):
        draw_tree(painter, place)
    return objects
