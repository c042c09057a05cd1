"""A log's messages, put back together frame by frame."""

import io
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from edge.arrays import Array, Frame
from edge.detections import Detections
from edge.errors import UserError
from edge.geo.pose import Lack, Pose
from edge.recording import topics
from edge.recording.header import FlightHeader
from edge.recording.messages import MAX_PIXEL, unpack_detections, unpack_image, unpack_pose
from edge.recording.reader import MAX_UPTIME, LogReader
from edge.recording.topics import Entry, Topic

PARTS = topics.DETECTIONS, topics.TRACKS, topics.POSE, topics.TIMING, topics.COVERAGE
MAX_SIDE, MAX_PIXELS = 1 << 15, 1 << 27
MAX_WAITING = 4096  # frames that may pass before one's image is written


@dataclass(frozen=True, eq=False)
class Moment:
    """All that went into one frame's result, and the tracks that came of it."""

    index: int
    time: float
    facts: Any  # its row of /frames
    found: Detections
    pose: Pose | Lack
    motion: Array | None  # since the last moment
    tracks: Array
    image: bytes = b""  # its /camera message

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.facts["height"]), int(self.facts["width"])

    def pixels(self) -> Frame:
        frame = cv2.imdecode(np.frombuffer(unpack_image(self.image)[1], np.uint8), cv2.IMREAD_COLOR)
        if frame is None:
            raise ValueError("not an image")
        return frame


def read_header(log: LogReader) -> FlightHeader:
    first = next(iter(log), None)
    try:
        return FlightHeader.model_validate_json(first.data if first else "")
    except ValueError:
        raise UserError(
            f"The start of {log.path} is missing or damaged. Copy it again. "
            "`skyspot report` shows what is left of it."
        ) from None


def moments(log: LogReader, header: FlightHeader, with_images: bool) -> Iterator[Moment | Entry]:
    """Each frame, or each that has an image, among the entries that are no part of a frame."""
    parts: dict[Topic, Entry] = {}
    waiting: OrderedDict[int, Moment] = OrderedDict()
    for entry in log:
        try:
            if entry.topic in PARTS:
                parts[entry.topic] = entry
            elif entry.topic is topics.FRAMES:
                own = {
                    topic: each.data for topic, each in parts.items() if each.frame == entry.frame
                }
                parts.clear()
                moment = _moment(entry, own, len(header.labels))
                if not with_images:
                    yield moment
                    continue
                waiting[entry.frame] = moment
                if len(waiting) > MAX_WAITING:
                    _fold_oldest(waiting)
            elif entry.topic is not topics.CAMERA:
                yield entry
            elif entry.frame in waiting:
                while next(iter(waiting)) != entry.frame:
                    _fold_oldest(waiting)
                _check_image(entry.data, waiting[entry.frame].shape)
                yield replace(waiting.pop(entry.frame), image=entry.data)
        except (KeyError, ValueError):
            log.damaged += 1


def _moment(entry: Entry, parts: dict[Topic, bytes], classes: int) -> Moment:
    facts = topics.FRAMES.unpack(entry.data)
    sides, motion = (
        (int(facts["height"]), int(facts["width"])),
        facts["motion"].reshape(2, 3).copy(),
    )
    if min(sides) < 1 or max(sides) > MAX_SIDE or not abs(facts["exposed"]) < MAX_UPTIME:
        raise ValueError("not a frame")
    return Moment(
        entry.frame,
        entry.time,
        facts,
        unpack_detections(parts[topics.DETECTIONS], classes),
        Lack(facts["pose_lack"]) or unpack_pose(parts[topics.POSE]),
        motion if (np.abs(motion) < MAX_PIXEL).all() else None,
        topics.TRACKS.unpack(parts[topics.TRACKS]),
    )


def _fold_oldest(waiting: OrderedDict[int, Moment]) -> None:
    """A frame with no image is left out, and the next takes on its motion."""
    _, oldest = waiting.popitem(last=False)
    following = next(iter(waiting.values()))
    motion = None
    if oldest.motion is not None and following.motion is not None:
        motion = following.motion @ np.vstack([oldest.motion, (0, 0, 1)])
    waiting[following.index] = replace(following, motion=motion)


def _check_image(message: bytes, shape: tuple[int, int]) -> None:
    """By its header, before memory is spent on it."""
    data = io.BytesIO(unpack_image(message)[1])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            size = Image.open(data, formats=["JPEG", "PNG"]).size
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("not an image") from error
    if size != shape[::-1] or size[0] * size[1] > MAX_PIXELS:
        raise ValueError("not this frame")
