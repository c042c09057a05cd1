"""A drone that circles over a scene with its camera looking down."""

import math
import time
from typing import NamedTuple

import numpy as np

from edge.arrays import Array, Frame
from edge.camera.source import Pace, Ring
from edge.sim.scene import Scene, looking_down

HEIGHT = 50.0
FIELD_OF_VIEW = math.radians(66)
FRAME_SIZE = (1280, 720)
FRAME_RATE = 15
LAP_SECONDS = 45.0
MARGIN = 40.0  # from the scene's edge, so that the camera never sees past it


class Pose(NamedTuple):
    position: Array  # metres east and south
    velocity: Array
    heading: float  # radians from north


class SimulatedDrone:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.started = time.monotonic()

    def pose(self) -> Pose:
        rate, radii = 2 * math.pi / LAP_SECONDS, self.scene.extent / 2 - MARGIN
        angle = (time.monotonic() - self.started) * rate
        velocity = radii * rate * np.array([-math.sin(angle), math.cos(angle)])
        position = self.scene.extent / 2 + radii * np.array([math.cos(angle), math.sin(angle)])
        return Pose(position, velocity, math.atan2(velocity[0], -velocity[1]))

    def camera(self) -> Ring:
        pace, pixels_per_metre = (
            Pace(FRAME_RATE),
            FRAME_SIZE[0] / (2 * HEIGHT * math.tan(FIELD_OF_VIEW / 2)),
        )
        slots: dict[int, Frame] = {}

        def read(slot: int) -> Frame:
            pace.wait()
            position, _, heading = self.pose()
            view = looking_down(position, heading, pixels_per_metre, FRAME_SIZE)
            slots[slot] = self.scene.photograph(view, *FRAME_SIZE, into=slots.get(slot))
            return slots[slot]

        return Ring(read)
