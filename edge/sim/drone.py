"""A drone that surveys a scene in lanes, with its camera looking down."""

import math
import time
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.camera.source import Pace, Ring
from edge.geo.earth import moved
from edge.sim.scene import Scene, looking_down

ORIGIN = np.array([46.8, 8.2])  # the place of the scene's top left corner
HEIGHT, SPEED = 50.0, 8.0
HFOV = 66.0
FRAME_SIZE = (1280, 720)
FRAME_RATE = 15
LANES = 3
MARGIN = np.array([52.0, 33.0])  # of the lanes from the scene's edges
BACKDROP_SCALE = 0.5


class State(NamedTuple):
    position: Array  # metres east and south
    velocity: Array
    heading: float  # radians from north


def place_of(position: Array) -> Array:
    return moved(ORIGIN, [-position[1], position[0]])


class SimulatedDrone:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._route = _lanes(scene.extent)
        self._along = np.r_[0, np.linalg.norm(np.diff(self._route, axis=0), axis=1).cumsum()]
        self.take_off()

    def take_off(self) -> None:
        self.started = time.monotonic()

    def _position(self, seconds: float) -> Array:
        distance = seconds * SPEED % self._along[-1]
        return np.array([np.interp(distance, self._along, axis) for axis in self._route.T])

    def state(self, now: float) -> State:
        before, position, after = (self._position(now - self.started + dt) for dt in (-0.5, 0, 0.5))
        velocity = after - before
        return State(position, velocity, math.atan2(velocity[0], -velocity[1]))

    def camera(
        self, size: tuple[int, int] = FRAME_SIZE, rate: float = FRAME_RATE, instant: bool = False
    ) -> Ring:
        """With `instant`, a frame counts as taken when it is ready, so drawing it is no lag."""
        pace, slots = Pace(rate), dict[int, Frame]()
        pixels_per_metre = size[0] / (2 * HEIGHT * math.tan(math.radians(HFOV) / 2))
        exposed = 0.0

        def read(slot: int) -> Frame:
            nonlocal exposed
            pace.wait()
            position, _, heading = self.state(exposed := time.monotonic())
            view = looking_down(position, heading, pixels_per_metre, size)
            slots[slot] = self.scene.photograph(view, *size, into=slots.get(slot))
            return slots[slot]

        return Ring(read) if instant else Ring(read, stamp=lambda: exposed)

    def backdrop(self) -> tuple[bytes, list[list[float]]]:
        """The scene as a map: a JPEG, and the places of two opposite corners."""
        small = cv2.resize(self.scene.picture, None, fx=BACKDROP_SCALE, fy=BACKDROP_SCALE)
        corners = [ORIGIN.tolist(), place_of(self.scene.extent).tolist()]
        return cv2.imencode(".jpg", small)[1].tobytes(), corners


def _lanes(extent: Array) -> Array:
    """A closed route: lanes joined by half circles."""
    (west, north), (east, south) = MARGIN, extent - MARGIN
    rows = np.linspace(north, south, LANES)
    order = [*rows, *rows[-2::-1]]
    half_turn, points = np.linspace(0, math.pi, 40), [np.array([[west, north]])]
    for number, (row, following) in enumerate(pairwise(order)):
        end, outwards = (west, -1) if number % 2 else (east, 1)
        radius = (following - row) / 2
        across = end + outwards * abs(radius) * np.sin(half_turn)
        points.append(np.column_stack([across, row + radius * (1 - np.cos(half_turn))]))
    return np.concatenate(points)
