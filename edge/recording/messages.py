"""Skyspot's own types as log messages, and back. A message that makes no sense is a ValueError."""

import json
import math
import struct
from typing import Any

import numpy as np

from edge.detections import MAX_DETECTIONS, Detections
from edge.events import Event
from edge.geo.pose import HeightSource, Pose
from edge.mavlink.framing import Message
from edge.recording.topics import COUNT, DETECTIONS, POSE

INFO, ERROR = 2, 4  # Foxglove's levels
PLACE = struct.Struct("<4x3d73x")  # with no frame name and an unknown covariance
HEIGHT_SOURCES = HeightSource.HOME, HeightSource.TERRAIN, HeightSource.RANGEFINDER
MAX_BOXES, MAX_PIXEL = 2 * MAX_DETECTIONS, 1e6


def _sized(*parts: bytes) -> bytes:
    return b"".join(piece for part in parts for piece in (COUNT.pack(len(part)), part))


def _parts(data: bytes, count: int, start: int = 0) -> list[bytes]:
    parts = []
    for _ in range(count):
        body = start + COUNT.size
        if (start := body + int.from_bytes(data[start:body], "little")) > len(data):
            raise ValueError("cut short")
        parts.append(data[body:start])
    return parts


def pack_image(name: str, image: bytes, kind: str = "jpeg") -> bytes:
    return _sized(name.encode(), image, kind.encode())


def unpack_image(data: bytes) -> tuple[str, bytes]:
    name, image = _parts(data, 2)
    return name.decode(), image


def picture_name(run: int, object_id: int) -> str:
    return f"{run:06x}/{object_id}"


def pack_event(event: Event) -> bytes:
    words = (each.encode(errors="replace") for each in (event.text, event.part, ""))
    return bytes([ERROR if event.is_fault else INFO]) + _sized(*words) + COUNT.pack(0)


def unpack_event(data: bytes, time: float) -> Event:
    text, part = _parts(data, 2, start=1)
    return Event(time, part.decode(), text.decode(), data[0] == ERROR)


def unpack_place(data: bytes) -> tuple[float, float]:
    if len(data) != PLACE.size:
        raise ValueError("not a place")
    north, east, _ = PLACE.unpack(data)
    if not (abs(north) <= 90 and abs(east) <= 180):
        raise ValueError("not a place")
    return north, east


def pack_telemetry(message: Message) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return None if isinstance(value, float) and not math.isfinite(value) else value

    fields = {name: plain(getattr(message, name)) for name in message.fieldnames}
    return json.dumps(fields | {"source_component": message.get_srcComponent()}).encode()


def pack_detections(found: Detections) -> bytes:
    return DETECTIONS.pack(found.xyxy, found.scores, found.class_ids)


def unpack_detections(data: bytes, classes: int) -> Detections:
    rows = DETECTIONS.unpack(data)
    found = Detections(*(rows[name].copy() for name in ("xyxy", "score", "class_id")))
    if (
        len(found) > MAX_BOXES
        or not (np.abs(found.xyxy) < MAX_PIXEL).all()
        or not ((found.scores >= 0) & (found.scores < 2)).all()
        or not ((found.class_ids >= 0) & (found.class_ids < classes)).all()
    ):
        raise ValueError("not boxes")
    return found


def pack_pose(pose: Pose) -> bytes:
    return POSE.pack(
        pose.place,
        pose.altitude,
        pose.camera.ravel(),
        pose.heading,
        [pose.heights.get(each, math.nan) for each in HEIGHT_SOURCES],
        math.nan if pose.home is None else pose.home,
        pose.hfov or 0,
        pose.zoom,
        pose.gps_error,
        pose.timing_metres,
        pose.timing_radians,
    )


def unpack_pose(data: bytes) -> Pose:
    place, altitude, camera, heading, heights, home, hfov, *rest = POSE.unpack(data).item()
    known = {s: h for s, h in zip(HEIGHT_SOURCES, heights.tolist(), strict=True) if abs(h) < 1e7}
    numbers = np.array([*place, altitude, *camera, heading, hfov, *rest])
    if not (np.abs(numbers) < 1e7).all() or not (hfov == 0 or 0.1 < hfov < 180) or rest[0] < 1:
        raise ValueError("not a pose")
    home = home if np.isfinite(home).all() else None
    return Pose(place, altitude, camera.reshape(3, 3), heading, known, home, hfov or None, *rest)
