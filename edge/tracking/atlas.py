"""Every object of the flight. The flight loop writes it, and the link's thread reads it."""

import secrets
import threading

import numpy as np

from edge.arrays import Array
from edge.geo.earth import offsets
from edge.geo.locate import Fixes
from edge.tracking.kinds import Kinds
from edge.tracking.matching import cheapest_pairs, near_pairs
from edge.tracking.tracker import MAX_SIZE_RATIO, Tracks

CAPACITY = 1 << 16  # ids have 16 bits on the link, and 0 is none
OBJECT = np.dtype(
    [
        *((name, np.int64) for name in ("track", "kind", "source")),
        *((name, float) for name in ("score", "evidence", "first", "last", "pictured")),
        *((name, float) for name in ("altitude", "error", "metres", "start_error")),
        *((name, float, 2) for name in ("place", "start", "in_frame")),
        ("moving", bool),
    ],
    align=True,
)
# Two fixes a moment apart share most of their error, which takes some seconds to change.
SAME_MOMENT_METRES, DRIFT_METRES_PER_SECOND = 1.0, 0.7


class Atlas:
    """An object's id is its row. Hold `lock` to read from another thread."""

    def __init__(self, kinds: Kinds, revisit_metres: float) -> None:
        self.kinds, self._revisit_metres = kinds, revisit_metres
        self.lock = threading.Lock()
        self._begin()

    def _begin(self) -> None:
        self.run = secrets.randbits(24)  # tells the ground that ids start again
        self.count = 0
        self.objects = np.zeros(CAPACITY, OBJECT)
        self.thumbnails: dict[int, bytes] = {}
        self._id_of_track = np.zeros(CAPACITY, int)
        # A copy in one run of memory, since every new track is held against all of it.
        self._latitudes = np.zeros(CAPACITY)

    @property
    def known(self) -> Array:
        """The objects from id 1 on."""
        return self.objects[1 : self.count + 1]

    def update(
        self, tracks: Tracks, fixes: Fixes, source: int, time: float, shape: tuple[int, ...]
    ) -> Array:
        """Take in one frame, and return the id of each track's object."""
        sides = tracks.xyxy[:, 2:] - tracks.xyxy[:, :2]
        metres = np.maximum(sides.max(axis=1), 1) * fixes.metres_per_pixel
        with self.lock:
            if self.count + len(tracks.ids) >= CAPACITY:
                self._begin()
            ids = self._identify(tracks, fixes, metres, time)
            seen = self.objects.take(ids)
            seen["last"] = time
            seen["in_frame"] = (tracks.xyxy[:, :2] + sides / 2) / shape[1::-1]
            surer = tracks.evidence >= seen["evidence"]
            for name, values in (
                ("kind", tracks.kinds),
                ("score", tracks.scores),
                ("evidence", tracks.evidence),
            ):
                np.copyto(seen[name], values, where=surer)
            if (located := np.isfinite(fixes.errors)).any():
                _place(seen, fixes, located, metres, source)
            self.objects.put(ids, seen)
            self._latitudes[ids] = seen["place"][:, 0]
        return ids

    def _identify(self, tracks: Tracks, fixes: Fixes, metres: Array, time: float) -> Array:
        ids = self._id_of_track[tracks.ids % CAPACITY]
        ids[self.objects["track"][ids] != tracks.ids] = 0
        if ids.all():
            return ids
        self.objects["last"][ids] = time
        strangers = np.flatnonzero(ids == 0)
        located = strangers[np.isfinite(fixes.errors[strangers])]
        if len(located):
            who, earlier = self._recognise(located, tracks, fixes, metres, time)
            ids[located[who]] = earlier
        new = np.flatnonzero(ids == 0)
        ids[new] = self.count + 1 + np.arange(len(new))
        self.count += len(new)
        self.objects["first"][ids[new]] = tracks.born[new]
        self.objects["place"][ids[new]] = self.objects["error"][ids[new]] = np.nan
        self.objects["start_error"][ids[strangers]] = np.nan
        self.objects["track"][ids] = tracks.ids
        self._id_of_track[tracks.ids % CAPACITY] = ids
        return ids

    def _recognise(
        self, rows: Array, tracks: Tracks, fixes: Fixes, metres: Array, time: float
    ) -> tuple[Array, Array]:
        """Pair new tracks with still objects that were left near the same spot."""
        known, places, is_person = self.known, fixes.places[rows], self.kinds.is_person
        latitudes, margin = self._latitudes[1 : self.count + 1], self._revisit_metres / 110_000
        nearby = np.flatnonzero(
            (latitudes > places[:, 0].min() - margin) & (latitudes < places[:, 0].max() + margin)
        )
        here, there = offsets(places[0], places), offsets(places[0], known["place"][nearby])
        # Or a lane that runs east would make all its earlier objects candidates.
        west, east = here[:, 1].min(), here[:, 1].max()
        beside = np.abs(there[:, 1] - (west + east) / 2) <= (east - west) / 2 + self._revisit_metres
        nearby, reaches = nearby[beside], np.full(len(rows), self._revisit_metres)
        who, which, gaps = near_pairs(here, reaches, there[beside])
        new, old = rows[who], known.take(nearby[which])
        drift = SAME_MOMENT_METRES + DRIFT_METRES_PER_SECOND * (time - old["last"])
        mismatch = np.abs(np.log(metres[new] / old["metres"]))
        possible = (
            (gaps < np.minimum(np.hypot(fixes.errors[new], old["error"]), drift))
            & (old["last"] < tracks.born[new])  # two that were seen together are two
            & ~old["moving"]
            & (is_person[old["kind"]] == is_person[tracks.kinds[new]])
            & (mismatch < np.log(MAX_SIZE_RATIO))
        )
        costs = gaps + 2 * mismatch + 0.5 * (old["kind"] != tracks.kinds[new])
        who, which = cheapest_pairs(who, which, np.where(possible, costs, np.inf))
        return who, nearby[which] + 1


def _place(seen: Array, fixes: Fixes, located: Array, metres: Array, source: int) -> None:
    """Keep each object's best fix. Errors persist from frame to frame, so a mean gains little."""
    origin = fixes.places[located.argmax()]
    here = offsets(origin, fixes.places)
    starting = np.isnan(seen["start_error"])
    np.copyto(seen["start"], fixes.places, where=starting[:, None])
    np.copyto(seen["start_error"], fixes.errors, where=starting)
    travel, shift = (
        np.hypot(*(here - offsets(origin, seen[name])).T) for name in ("start", "place")
    )
    seen["moving"] |= travel > seen["start_error"] + fixes.errors
    # A worse fix wins too, once it lies further off than its larger radius can explain.
    better = located & ~(fixes.errors > np.hypot(seen["error"], shift))
    np.copyto(seen["place"], fixes.places, where=better[:, None])
    for name, values in ("altitude", fixes.altitudes), ("error", fixes.errors), ("metres", metres):
        np.copyto(seen[name], values, where=better)
    seen["source"][better] = source
