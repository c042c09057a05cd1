"""Short distances on the WGS 84 ellipsoid. A place is (latitude, longitude) in degrees."""

import math

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Array

EQUATOR_RADIUS = 6_378_137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3


def metres_per_degree(latitude: float) -> Array:
    """Northwards and eastwards."""
    angle = math.radians(latitude)
    bulge = 1 - ECCENTRICITY_SQUARED * math.sin(angle) ** 2
    across = math.radians(EQUATOR_RADIUS) / math.sqrt(bulge)
    return np.array([across * (1 - ECCENTRICITY_SQUARED) / bulge, across * math.cos(angle)])


def wrapped(degrees: Array) -> Array:
    return degrees - 360 * np.floor((degrees + 180) / 360)  # several times as fast as a remainder


def moved(origin: Array, north_east: ArrayLike) -> Array:
    return wrapped(origin + np.asarray(north_east) / metres_per_degree(origin[0]))


def offsets(origin: Array, places: Array) -> Array:
    """Metres north and east from `origin`."""
    return wrapped(places - origin) * metres_per_degree(origin[0])


def distances(origin: Array, places: Array) -> Array:
    return np.linalg.norm(offsets(origin, places), axis=-1)
