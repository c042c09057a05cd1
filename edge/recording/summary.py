"""What one flight comes to: its objects, path, timings and events."""

import math
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.events import Event
from edge.geo.pose import HeightSource
from edge.ground.report import Report, printable
from edge.ground.situation import TRACKS_PER_RUN
from edge.recording import topics
from edge.recording.header import FlightHeader
from edge.recording.messages import picture_name, unpack_event, unpack_image, unpack_place
from edge.recording.reader import LAST_UNIX, LogReader
from edge.recording.topics import Entry, Struct
from edge.tracking.atlas import CAPACITY
from edge.tracking.kinds import Kinds

FEW_ROWS = 100_000


class FlightSummary:
    """`take` each entry of `log`. Times are on the board's monotonic clock, until `unix`."""

    def __init__(self, log: LogReader) -> None:
        self.log = log
        self.header: FlightHeader | None = None
        self.start, self.end = math.inf, -math.inf
        self.events: list[Event] = []
        self.path: list[tuple[float, tuple[float, float]]] = []
        self.coverage: list[tuple[float, Array]] = []
        self.pictures: dict[str, bytes] = {}
        self.images = self.detections = 0
        self.in_view = array("q")
        self._in_view = 0
        self._rows: dict[Struct, tuple[array[float], bytearray]] = {
            each: (array("d"), bytearray()) for each in (topics.FRAMES, topics.TIMING)
        }
        self._objects, self._unmerged = [np.empty(0, topics.OBJECTS.dtype)], 0

    @classmethod
    def of(cls, path: Path) -> "FlightSummary":
        summary = cls(LogReader(path))
        summary.take(summary.log)
        return summary

    def take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.time > self.end:
                self.end = entry.time
            if entry.time < self.start:
                self.start = entry.time
            try:
                self._take(*entry[:3])
            except ValueError:
                self.log.damaged += 1

    def _take(self, topic: topics.Topic, time: float, data: bytes) -> None:
        if topic is topics.FRAMES or topic is topics.TIMING:
            if len(data) != topic.dtype.itemsize:
                raise ValueError("not a row")
            self._rows[topic][0].append(time)
            self._rows[topic][1].extend(data)
            if topic is topics.FRAMES:
                self.in_view.append(self._in_view)
        elif topic is topics.DETECTIONS:
            self.detections += len(data) // topic.dtype.itemsize
        elif topic is topics.TRACKS:
            self._in_view = len(data) // topic.dtype.itemsize
        elif topic is topics.OBJECTS:
            self._objects.append(topic.unpack(data))
            self._unmerged += len(self._objects[-1]) + 1
            if self._unmerged > len(self._objects[0]) + FEW_ROWS:
                self.objects()
        elif topic is topics.PICTURES:
            name, jpeg = unpack_image(data)
            self.pictures[name] = jpeg
        elif topic is topics.CAMERA:
            self.images += 1
        elif topic is topics.POSITION:
            self.path.append((time, unpack_place(data)))
        elif topic is topics.COVERAGE:
            corners = topic.unpack(data)["corners"].reshape(4, 2)
            if (np.abs(corners) <= (90, 180)).all():
                self.coverage.append((time, corners))
        elif topic is topics.EVENTS:
            self.events.append(unpack_event(data, time))
        elif topic is topics.FLIGHT and not self.header:
            self.header = FlightHeader.model_validate_json(data)

    def rows(self, topic: Struct) -> tuple[Array, Array]:
        """The times and rows of /frames or /timing."""
        times, rows = self._rows[topic]
        return np.array(times), np.frombuffer(bytes(rows), topic.dtype)

    @property
    def frames(self) -> int:
        return len(self.in_view)

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0)

    def unix(self, time: float) -> float:
        return min(max(time + self.log.clock.offset, 0), LAST_UNIX)

    def objects(self) -> Array:
        """The last row of each, in the order in which they were first seen."""
        rows = np.frombuffer(
            b"".join(each.tobytes() for each in self._objects), topics.OBJECTS.dtype
        )
        keys = rows["run"].astype(np.uint64) << np.uint64(32) | rows["id"]
        _, first = np.unique(keys, return_index=True)
        _, from_end = np.unique(keys[::-1], return_index=True)
        rows = rows[(len(rows) - 1 - from_end)[np.argsort(first)]]
        is_sound = (
            np.isfinite(rows["score"]) & np.isfinite(rows["first"]) & np.isfinite(rows["last"])
        )
        self._objects, self._unmerged = [rows[is_sound & (rows["id"] < CAPACITY)]], 0
        return self._objects[0]


class Found(NamedTuple):
    report: Report
    picture: bytes
    flight: int


def objects_of(flights: Sequence[FlightSummary]) -> list[Found]:
    """Every object, as `skyspot ground` would number and save it."""
    runs: dict[tuple[int, int], int] = {}
    sources = {each.value: each.name.lower() for each in HeightSource}
    found = []
    for number, flight in enumerate(flights):
        names = Kinds(flight.header.labels).names if flight.header else ()
        labels = dict(enumerate(map(printable, names)))
        for row in flight.objects().tolist():
            run, object_id, system, kind, score, first, last, place, error, source, moving = row
            north, east = place.tolist()
            is_located = abs(north) <= 90 and abs(east) <= 180 and 0 <= error < 1e6
            report = Report(
                round(flight.unix(last), 1),
                runs.setdefault((number, run), len(runs)) * TRACKS_PER_RUN + object_id,
                labels.get(kind, f"class {kind}"),
                round(score, 2),
                round(north, 7) if is_located else None,
                round(east, 7) if is_located else None,
                math.ceil(error * 10) / 10 if is_located else None,
                round(flight.unix(first), 1),
                sources.get(source) if is_located else None,
                moving,
                None,
                system,
                f"{run:06x}",
            )
            picture = flight.pictures.get(picture_name(run, object_id), b"")
            found.append(Found(report, picture, number))
    return sorted(found, key=lambda each: each.report.track)
