"""A recorded flight, through the same detector, tracker, locator and atlas that flew it."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edge.arrays import Array, Frame
from edge.camera.source import Capture
from edge.detector import Detector
from edge.errors import UserError
from edge.flight import Outcome
from edge.geo.pose import Lack, Pose
from edge.laps import Laps
from edge.profile import Profile
from edge.recording import topics
from edge.recording.header import FlightHeader, detector_facts
from edge.recording.messages import pack_detections, pack_image, picture_name, unpack_image
from edge.recording.moments import Moment, moments
from edge.recording.reader import LogReader
from edge.recording.scribe import Scribe
from edge.recording.summary import FlightSummary
from edge.recording.topics import Entry
from edge.survey import Sight, Surveyor
from edge.tracking.atlas import CAPACITY
from edge.tracking.thumbnails import thumbnail

NO_PIXELS: Frame = np.empty((0, 0, 3), np.uint8)
OBJECT_SECONDS = 0.5


def profile_of(header: FlightHeader, path: Path, changes: dict[tuple[str, str], Any]) -> Profile:
    """The flight's settings, with those of `changes` that are not None."""
    sections = {name: dict(values) for name, values in header.profile.items()}
    for (section, key), value in changes.items():
        if value is not None:
            sections.setdefault(section, {})[key] = value
    try:
        return Profile.model_validate(sections)
    except ValueError:
        raise UserError(f"{path} has settings that this Skyspot lacks. Upgrade it.") from None


class Replay:
    """With no `detector`, the logged boxes are used. With one, it runs on the logged images."""

    def __init__(
        self,
        path: Path,
        header: FlightHeader,
        profile: Profile,
        detector: Detector | None = None,
        sheds: bool = True,
    ) -> None:
        self.log, self._logged, self._detector, self._sheds = (
            LogReader(path),
            header,
            detector,
            sheds,
        )
        self.flown = FlightSummary(self.log)  # of its objects only
        self.flown.header = header
        self.same_boxes = self.same_tracks = self.missing = 0
        changes = {"is_replay": True, "profile": profile.model_dump(include=set(header.profile))}
        self._header = header.model_copy(
            update=changes | (detector_facts(detector) if detector else {})
        )
        self._pose: Pose | Lack = Lack.TELEMETRY
        self._laps = detector.laps if detector else Laps()
        with tempfile.TemporaryDirectory() as scratch:
            (lens := Path(scratch) / "calibration").write_text(header.calibration, "utf-8")
            file = {"calibration": str(lens) if header.calibration else ""}
            self._surveyor = Surveyor(
                profile.model_copy(update={"camera": profile.camera.model_copy(update=file)}),
                self._header.labels,
                self._header.input_side,
                lambda _: self._pose,
                self._laps,
            )
        self._scribe = Scribe(self._surveyor.atlas)
        self._index, self._system, self._entered = 0, 0, -np.inf
        self._run, self._new_ids = -1, np.zeros(CAPACITY, int)  # by the flight's ids

    def entries(self) -> Iterator[Entry]:
        """The log that this flight would have written."""
        for item in moments(self.log, self._logged, with_images=bool(self._detector)):
            try:
                yield from self._frame(item) if isinstance(item, Moment) else self._other(item)
            except ValueError:
                self.log.damaged += 1
        yield from self._objects()

    def _other(self, entry: Entry) -> list[Entry]:
        if entry.topic is topics.FLIGHT:
            return [entry._replace(data=self._header.model_dump_json().encode())]
        if entry.topic is topics.OBJECTS:
            self.flown.take([entry])
            self._system = int(
                topics.OBJECTS.unpack(entry.data)["system"].max(initial=self._system)
            )
            return []
        if entry.topic is not topics.PICTURES:
            return [entry]
        name, jpeg = unpack_image(entry.data)
        run, flown_id = name.split("/")
        is_known = int(run, 16) == self._run and 0 < int(flown_id) < CAPACITY
        if self._detector or not is_known or not (new_id := int(self._new_ids[int(flown_id)])):
            return []
        return [self._picture(entry.time, new_id, jpeg)]

    def _frame(self, moment: Moment) -> list[Entry]:
        facts, detector, scribe = moment.facts, self._detector, self._scribe
        if not scribe.frames:
            self._surveyor.atlas.run = int(facts["run"]) & 0xFFFFFF
        self.missing += max(moment.index - self._index - 1, 0)
        self._index, self._pose, found = moment.index, moment.pose, moment.found
        pixels, views = moment.pixels() if detector else None, int(facts["views"])
        self._laps.restart(time.monotonic())
        if detector and pixels is not None:
            views = min(max(views, 1), len(detector.views)) if self._sheds else len(detector.views)
            if views != detector.views_in_use:
                detector.shed(views)
            found = detector(pixels)
        exposed = float(facts["exposed"])
        sight = self._surveyor.follow(found, exposed, moment.shape, moment.motion, pixels)
        capture = Capture(NO_PIXELS, int(facts["number"]), moment.time)
        entries = scribe.frame_entries(Outcome(capture, found, sight, self._laps.seconds), views)
        self.same_boxes += not detector or pack_detections(found) == pack_detections(moment.found)
        self._compare(moment, sight, next(e.data for e in entries if e.topic is topics.TRACKS))
        if pixels is not None:
            rows = scribe.unpictured(sight.ids)
            scribe.mark_pictured(sight.ids[rows])
            for new_id, box in zip(sight.ids[rows].tolist(), sight.found.xyxy[rows], strict=True):
                entries.append(self._picture(moment.time, new_id, thumbnail(pixels, box)))
            entries.append(Entry(topics.CAMERA, moment.time, moment.image, scribe.frames))
        if self._system and moment.time - self._entered >= OBJECT_SECONDS:
            self._entered = moment.time
            entries += self._objects()
        return entries

    def _compare(self, moment: Moment, sight: Sight, tracks: bytes) -> None:
        """Also note which object each of the flight's has become, so that its picture follows."""
        self.same_tracks += tracks[topics.COUNT.size :] == moment.tracks.tobytes()
        if self._run != (run := int(moment.facts["run"])):
            self._run, self._new_ids = run, np.zeros(CAPACITY, int)
        _, flown, replayed = np.intersect1d(
            _keys(moment.tracks["xyxy"]), _keys(sight.found.xyxy), return_indices=True
        )
        self._new_ids[moment.tracks["id"][flown] % CAPACITY] = sight.ids[replayed]

    def _picture(self, when: float, object_id: int, jpeg: bytes) -> Entry:
        name = picture_name(self._surveyor.atlas.run, object_id)
        return Entry(topics.PICTURES, when, pack_image(name, jpeg))

    def _objects(self) -> list[Entry]:
        entries = self._scribe.object_entries(self._system)
        self._scribe.mark_written()
        return entries


def _keys(xyxy: Array) -> Array:
    """One number for each box, from the bits of its corners."""
    corners = np.ascontiguousarray(xyxy, np.float32).view(np.uint64)
    return corners[:, 0] * np.uint64(31) + corners[:, 1]
