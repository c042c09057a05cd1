"""Where the camera was, and how it was turned, when a frame was taken."""

from dataclasses import dataclass
from enum import IntEnum

from edge.arrays import Array


class HeightSource(IntEnum):
    """The numbers travel over the link."""

    HOME = 0
    TERRAIN = 1
    RANGEFINDER = 2
    ELEVATION = 3


class Lack(IntEnum):
    """Why a frame's objects have no position. The numbers travel over the link."""

    NOTHING = 0
    TELEMETRY = 1
    FIX = 2
    FRESH_POSE = 3
    GIMBAL = 4
    LENS = 5
    ZOOM = 6
    HEIGHT = 7
    ALTITUDE = 8

    def __str__(self) -> str:
        return (
            "",
            "no autopilot is heard",
            "no GPS fix",
            "the telemetry is stale",
            "no fresh gimbal attitude",
            "the lens is unknown (give --hfov)",
            "no fresh zoom report",
            "the height is unknown",
            "the drone is on the ground",
        )[self]


@dataclass(frozen=True, eq=False)
class Pose:
    place: Array
    altitude: float  # above sea level
    camera: Array  # turns (along the lens, picture right, picture down) to north-east-down
    heading: float  # the vehicle's, in radians
    heights: dict[HeightSource, float]  # above the ground, by each source that has a word
    home: Array | None = None
    hfov: float | None = None  # degrees, if the camera reports it
    zoom: float = 1.0
    gps_error: float = 0.0  # the receiver's own figure; these three are standard deviations
    timing_metres: float = 0.0  # what doubt about the moment of capture adds
    timing_radians: float = 0.0
