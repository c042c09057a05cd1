"""What is written of each frame, and of the objects so far. Flight and replay share it."""

import math

import numpy as np

from edge.arrays import Array
from edge.flight import Outcome
from edge.geo.pose import Lack
from edge.recording import topics
from edge.recording.messages import pack_detections, pack_image, pack_pose, picture_name
from edge.recording.topics import Entry
from edge.tracking.atlas import CAPACITY, Atlas

COVERAGE_SECONDS = 1.0


class Scribe:
    """`frame_entries` is for the flight loop, and `object_entries` for any one thread."""

    def __init__(self, atlas: Atlas) -> None:
        self._atlas, self.frames = atlas, 0
        self._covered = self._written = self._offered = -math.inf
        self._pictured, self._pictured_run = np.zeros(CAPACITY), atlas.run
        self._table, self._table_run = atlas.objects, atlas.run

    def frame_entries(self, outcome: Outcome, views: int) -> list[Entry]:
        capture, sight, seconds = outcome.capture, outcome.sight, outcome.seconds
        pose, tracks = sight.pose, sight.found
        frame = topics.FRAMES.pack(
            self._atlas.run,
            capture.number,
            sight.time,
            *sight.shape,
            views,
            sight.lack,
            sight.black,
            math.nan if sight.motion is None else sight.motion.ravel(),
            pose if isinstance(pose, Lack) else Lack.NOTHING,
        )
        stages = (seconds.get(each, 0) * 1000 for each in topics.TIMED_STAGES)
        messages = [
            (topics.TIMING, topics.TIMING.pack(sum(seconds.values()) * 1000, *stages)),
            (topics.DETECTIONS, pack_detections(outcome.found)),
            (
                topics.TRACKS,
                topics.TRACKS.pack(sight.ids, tracks.xyxy, tracks.scores, tracks.class_ids),
            ),
            *([] if isinstance(pose, Lack) else [(topics.POSE, pack_pose(pose))]),
            (topics.FRAMES, frame),  # last, so that it tells a reader that the rest has come
            *((topics.PICTURES, each) for each in self._new_pictures(sight.ids)),
        ]
        if not isinstance(sight.view, Lack) and sight.time - self._covered >= COVERAGE_SECONDS:
            self._covered = sight.time
            if not sight.black and (corners := sight.view.footprint(sight.coarsest)) is not None:
                messages.append((topics.COVERAGE, topics.COVERAGE.pack(corners.ravel())))
        self.frames += 1
        return [Entry(topic, capture.time, data, self.frames) for topic, data in messages]

    def _new_pictures(self, ids: Array) -> list[bytes]:
        """The atlas takes only a few a frame."""
        atlas = self._atlas
        if self._pictured_run != atlas.run:
            self._pictured, self._pictured_run = np.zeros(CAPACITY), atlas.run
        fresh = ids[atlas.objects["pictured"][ids] > self._pictured[ids]]
        self._pictured[fresh] = atlas.objects["pictured"][fresh]
        return [
            pack_image(picture_name(atlas.run, each), atlas.thumbnails[each])
            for each in fresh.tolist()
        ]

    def unpictured(self, ids: Array) -> Array:
        """Which of the last frame's objects have no picture, as happens in a crowd."""
        return np.flatnonzero(self._pictured[ids] == 0)

    def mark_pictured(self, ids: Array) -> None:
        self._pictured[ids] = 1e-3  # so that the atlas's own still counts as better

    def object_entries(self, system: int) -> list[Entry]:
        """Each object that was seen since `mark_written`, as it now stands."""
        atlas = self._atlas
        with atlas.lock:
            tables = {self._table_run: self._table} if self._table is not atlas.objects else {}
            tables[atlas.run] = atlas.objects[: atlas.count + 1]
            self._table, self._table_run = atlas.objects, atlas.run
            changes = [
                (run, ids, table.take(ids))
                for run, table in tables.items()
                if len(
                    ids := np.flatnonzero((table["last"] > self._written) & (table["track"] > 0))
                )
            ]
        entries = []
        for run, ids, rows in changes:
            self._offered = float(rows["last"].max())
            names = "kind", "score", "first", "last", "place", "error", "source", "moving"
            data = topics.OBJECTS.pack(
                np.full(len(ids), run), ids, system, *(rows[n] for n in names)
            )
            entries.append(Entry(topics.OBJECTS, self._offered, data))
        return entries

    def mark_written(self) -> None:
        """Until then objects are offered again, so a disk that recovers gets them all."""
        self._written = self._offered
