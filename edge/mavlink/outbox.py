"""Which objects and thumbnail pieces go next. Nothing is acknowledged, so all is repeated."""

import binascii
import math
from collections import deque

import numpy as np

from edge.arrays import Array
from edge.geo.earth import wrapped
from edge.geo.pose import HeightSource
from edge.mavlink import packets
from edge.mavlink.records import REACH_DEGREES, Record
from edge.tracking.atlas import CAPACITY, Atlas

REST_SECONDS = 1.0  # between two reports of one object
YOUNG_COPIES = 4  # at 20% loss, all four of these are lost once in 625
# An object's turn comes by the time since it was last sent, times these.
PERSON_WEIGHT, YOUNG_WEIGHT, SEEN_AGAIN_WEIGHT, UNLOCATED_WEIGHT = 2.0, 6.0, 3.0, 0.5
MAX_THUMBNAILS_WAITING = 4
SHORTLIST = 2048


class Outbox:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._begin()

    def _begin(self) -> None:
        self.run = self._atlas.run
        self._sent_at, self._copies = np.zeros(CAPACITY), np.zeros(CAPACITY, int)
        self._had_place = np.zeros(CAPACITY, bool)
        self.pieces: deque[packets.Piece] = deque()
        self._shortlist, self._listed, self._listed_at = np.empty(0, int), 0, -math.inf
        self.unsent = 0  # objects, when the last packet was chosen

    def next_objects(self, now: float) -> tuple[packets.Objects | None, bool]:
        """The packet whose turn it is, and whether it holds something never sent before."""
        with self._atlas.lock:
            if self.run != self._atlas.run:
                self._begin()
            objects, count = self._atlas.objects, self._atlas.count
            ids = self._candidates(now)
            ids, urgency = self._due(ids, objects.take(ids), now)
            self.unsent = int(np.count_nonzero(self._copies[1 : count + 1] == 0))
            if not len(ids):
                return None, False
            if (located := self._had_place[ids]).any():
                places = objects["place"][ids]
                anchor = places[np.where(located, urgency, -1).argmax()]
                near = ~(np.abs(wrapped(places - anchor)) > REACH_DEGREES).any(axis=1)
                ids, urgency = ids[near], urgency[near]
            ids = ids[_most_urgent(urgency, packets.RECORDS_PER_PACKET)]
            records = tuple(_record(int(each), objects[each], now) for each in ids)
        return packets.Objects(count, records), bool(self._copies[ids[0]] == 0)

    def _candidates(self, now: float) -> Array:
        """Late in a long flight, all objects are ranked only now and then."""
        count = self._atlas.count
        if count > SHORTLIST and now - self._listed_at >= REST_SECONDS:
            ids, urgency = self._due(np.arange(1, count + 1), self._atlas.known, now)
            self._shortlist = ids[_most_urgent(urgency, SHORTLIST)]
            self._listed_at, self._listed = now, count
        return np.concatenate([self._shortlist, np.arange(self._listed + 1, count + 1)])

    def _due(self, ids: Array, rows: Array, now: float) -> tuple[Array, Array]:
        """Those that may be sent now, and their urgency."""
        located, person = ~np.isnan(rows["error"]), self._atlas.kinds.is_person[rows["kind"]]
        self._copies[ids[located & ~self._had_place[ids]]] = 0  # a first position is news too
        self._had_place[ids] = located
        copies, sent_at = self._copies[ids], self._sent_at[ids]
        urgency = (
            (now - sent_at)
            * np.where(person, PERSON_WEIGHT, 1)
            * np.where(located, 1, UNLOCATED_WEIGHT)
            * np.where(
                copies < YOUNG_COPIES,
                YOUNG_WEIGHT,
                np.where(rows["last"] > sent_at, SEEN_AGAIN_WEIGHT, 1),
            )
        )
        urgency = np.where(copies == 0, 1e9 * (1 + 2 * person + rows["score"]), urgency)
        due = (copies == 0) | (now - sent_at >= REST_SECONDS)
        return ids[due], urgency[due]

    def mark_sent(self, packet: packets.Objects, now: float) -> None:
        ids = [each.object_id for each in packet.records]
        self._sent_at[ids] = now
        self._copies[ids] += 1

    def ask(self, request: packets.Request) -> None:
        """Queue the wanted pieces, unless that thumbnail is already on its way."""
        waiting = {each.object_id for each in self.pieces}
        if request.object_id in waiting or len(waiting) >= MAX_THUMBNAILS_WAITING:
            return
        jpeg, size = self._atlas.thumbnails.get(request.object_id, b""), packets.PIECE_BYTES
        checksum, count = binascii.crc_hqx(jpeg, 0), packets.piece_count(jpeg)
        self.pieces += (
            packets.Piece(request.object_id, checksum, n, count, jpeg[n * size : (n + 1) * size])
            for n in range(max(count, 1))
            if request.wanted >> n & 1
        )


def _most_urgent(urgency: Array, count: int) -> Array:
    best = np.arange(len(urgency))
    if len(urgency) > count:
        best = np.argpartition(-urgency, count)[:count]
    return best[np.argsort(-urgency[best])]


def _record(object_id: int, row: Array, now: float) -> Record:
    since, age = now - float(row["first"]), now - float(row["last"])
    record = Record(object_id, int(row["kind"]), float(row["score"]), since, age)
    if math.isnan(row["error"]):
        return record._replace(in_frame=tuple(row["in_frame"].tolist()))
    return record._replace(
        place=tuple(row["place"].tolist()),
        error=float(row["error"]),
        source=HeightSource(int(row["source"])),
        moving=bool(row["moving"]),
    )
