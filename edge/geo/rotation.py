"""Rotations in MAVLink's convention: forward-right-down to north-east-down, w first."""

import math

import numpy as np

from edge.arrays import Array


def quaternion(roll: float, pitch: float, yaw: float) -> Array:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in (roll, pitch, yaw))
    return np.array(
        [
            cr * cp * cy + sr * sp * sy,
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
        ]
    )


def matrix(rotation: Array) -> Array:
    w, x, y, z = (rotation / np.linalg.norm(rotation)).tolist()
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def heading_of(rotation: Array) -> float:
    """Of a rotation matrix, in radians from north."""
    return math.atan2(rotation[1, 0], rotation[0, 0])
