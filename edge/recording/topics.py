"""The messages of a flight log. docs/flight-log.md explains them, and FORMAT fixes their layout.

Most use the ROS 1 encoding, which MCAP's tools know. It is the bytes of a packed NumPy array, so
900 boxes are written with no loop over them.
"""

import json
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.arrays import Array

FORMAT = 1
COUNT = struct.Struct("<I")
# Only these are kept: other messages can carry a signing key or a password.
TELEMETRY_KINDS = (
    "HEARTBEAT",
    "SYS_STATUS",
    "SYSTEM_TIME",
    "STATUSTEXT",
    "ATTITUDE",
    "GLOBAL_POSITION_INT",
    "GPS_RAW_INT",
    "HOME_POSITION",
    "DISTANCE_SENSOR",
    "TERRAIN_REPORT",
    "GIMBAL_DEVICE_ATTITUDE_STATUS",
    "CAMERA_FOV_STATUS",
    "CAMERA_SETTINGS",
)
# Not taken from edge.laps, since a new stage there must not change the format.
TIMED_STAGES = (
    "capture",
    "preprocessing",
    "upload",
    "engine",
    "decoding",
    "voting",
    "tracking",
    "geolocation",
    "publishing",
)


@dataclass(frozen=True, eq=False)
class Topic:
    name: str
    type_name: str
    schema: str
    encoding: str = "ros1"
    is_stamped: bool = False  # its messages start with their time, which the file adds and removes


class Entry(NamedTuple):
    topic: Topic
    time: float  # on the board's monotonic clock
    data: bytes
    frame: int = 0  # counts the frames that went through the detector, from 1


def _dtype(fields: str) -> np.dtype:
    """From a ROS definition whose fields all have a fixed size."""
    columns: list[Any] = []
    for kind, name in map(str.split, fields.splitlines()):
        scalar, _, length = kind.rstrip("]").partition("[")
        columns.append((name, np.dtype(scalar).newbyteorder("<"), (int(length),) if length else ()))
    return np.dtype(columns)


class Struct(Topic):
    """One row a message."""

    def __init__(self, name: str, type_name: str, fields: str) -> None:
        super().__init__(name, f"skyspot/{type_name}", fields.replace(", ", "\n"))
        self.dtype = _dtype(self.schema)

    def pack(self, *values: Any) -> bytes:
        return np.array(values, self.dtype).tobytes()

    def unpack(self, data: bytes) -> Any:
        (row,) = np.frombuffer(data, self.dtype)
        return row


class Table(Topic):
    """Any number of rows a message."""

    def __init__(self, name: str, type_name: str, fields: str) -> None:
        row, fields = f"skyspot/{type_name}", fields.replace(", ", "\n")
        super().__init__(name, f"{row}s", f"{row}[] rows\n{'=' * 80}\nMSG: {row}\n{fields}")
        self.dtype = _dtype(fields)

    def pack(self, *columns: Any) -> bytes:
        rows = np.empty(len(columns[0]), self.dtype)
        for name, column in zip(self.dtype.names or (), columns, strict=True):
            rows[name] = column
        return COUNT.pack(len(rows)) + rows.tobytes()

    def unpack(self, data: bytes) -> Array:
        return np.frombuffer(data, self.dtype, offset=COUNT.size)


def _foxglove(name: str, type_name: str, fields: str) -> Topic:
    schema = f"time timestamp, {fields}".replace(", ", "\n")
    return Topic(name, f"foxglove_msgs/{type_name}", schema, is_stamped=True)


def _json(name: str, type_name: str, properties: dict[str, Any]) -> Topic:
    return Topic(name, type_name, json.dumps({"type": "object", "properties": properties}), "json")


def _mavlink(kind: str) -> Topic:
    message = getattr(mavlink, f"MAVLink_{kind.lower()}_message")
    lengths = dict(zip(message.ordered_fieldnames, message.array_lengths, strict=True))
    number = {"type": "number"}
    properties: dict[str, Any] = {"source_component": number}
    for name, c_type in zip(message.fieldnames, message.fieldtypes, strict=True):
        numbers = {"type": "array", "items": number} if lengths[name] else number
        properties[name] = {"type": "string"} if c_type == "char" else numbers
    return _json(f"/mavlink/{kind}", f"mavlink.{kind}", properties)


FLIGHT = _json("/flight", "skyspot.Flight", {"detector": {"type": "string"}})
CLOCK = Struct("/clock", "Clock", "float64 uptime, float64 unix, bool from_gps")
FRAMES = Struct(
    "/frames",
    "Frame",
    "uint32 run, uint64 number, float64 exposed, uint32 height, uint32 width, uint8 views, "
    "uint8 lack, bool black, float64[6] motion, uint8 pose_lack",
)
POSE = Struct(
    "/pose",
    "Pose",
    "float64[2] place, float64 altitude, float64[9] camera, float64 heading, float64[3] heights, "
    "float64[2] home, float64 hfov, float64 zoom, float64 gps_error, float64 timing_metres, "
    "float64 timing_radians",
)
TIMING = Struct(
    "/timing", "Timing", ", ".join(f"float32 {each}_ms" for each in ("total", *TIMED_STAGES))
)
DETECTIONS = Table("/detections", "Detection", "float32[4] xyxy, float32 score, int32 class_id")
TRACKS = Table("/tracks", "Track", "uint32 id, float32[4] xyxy, float32 score, uint16 kind")
OBJECTS = Table(
    "/objects",
    "Object",
    "uint32 run, uint32 id, uint8 system, uint16 kind, float32 score, float64 first, "
    "float64 last, float64[2] place, float32 error_m, uint8 height_source, bool moving",
)
COVERAGE = Struct("/coverage", "Coverage", "float64[8] corners")
PICTURES, CAMERA = (
    _foxglove(name, "CompressedImage", "string frame_id, uint8[] data, string format")
    for name in ("/pictures", "/camera")
)
POSITION = _foxglove(
    "/position",
    "LocationFix",
    "string frame_id, float64 latitude, float64 longitude, float64 altitude, "
    "float64[9] position_covariance, uint8 position_covariance_type",
)
EVENTS = _foxglove(
    "/events", "Log", "uint8 level, string message, string name, string file, uint32 line"
)
TELEMETRY = {kind: _mavlink(kind) for kind in TELEMETRY_KINDS}
TOPICS = (
    *(FLIGHT, CLOCK, FRAMES, POSE, TIMING, DETECTIONS, TRACKS, OBJECTS, COVERAGE),
    *(PICTURES, CAMERA, POSITION, EVENTS, *TELEMETRY.values()),
)
