"""Putting entries on the disk within the quota, and saying when that is at risk.

All of it may wait on the disk, so only the recorder's own thread calls it.
"""

import errno
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from edge.events import Events
from edge.profile import RecordSettings
from edge.recording.flight_file import FlightFile
from edge.recording.reader import Clock
from edge.recording.space import Room, Space
from edge.recording.topics import CAMERA, EVENTS, PICTURES, Entry

PART = "log"
REMEDY = "Download flights with `skyspot logs` and delete them, or raise record.quota_gb."
LIMITS = {errno.EDQUOT: "quota", errno.ENOSPC: "disk"}
MAX_HELD = 5000  # events and pictures, kept for a disk that recovers
MEASURE_SECONDS = 2.0
WARNING_SECONDS, SETTLING_SECONDS = 300.0, 10.0
FRAMING_BYTES, CLOSING_BYTES = 100, 24 << 10  # the most for each entry, and for a file's two ends
RESUMING_BYTES = 1 << 20  # so that nothing starts and stops by turns
DATING_SECONDS = 0.1  # of each round


class Keeper:
    def __init__(self, settings: RecordSettings, run: int, header: Entry, events: Events) -> None:
        self._space, self._run, self._header, self._events = Space(settings), run, header, events
        self._has_frames = self.wants_frames = settings.frames != "none"
        self._clock = Clock(time.time() - time.monotonic(), False)
        self._log: FlightFile | None = None
        self._room, self._measured, self._written = Room(0, 0, "disk"), -math.inf, 0
        self._needed_by_frames = self._needed_by_results = 0  # of room, to start again
        self._warning, self._warned_at = "", 0
        self._held: deque[Entry] = deque(maxlen=MAX_HELD)

    def write(self, entries: Sequence[Entry], gps_clock: Clock | None) -> bool:
        """False if the results among them were lost."""
        try:
            self._measure(_cost(entries))
            if gps_clock and not self._clock.from_gps:
                self._clock = gps_clock
                if self._log:
                    has_room = not self._room.after(2 * self._log.file.size).is_for_results_only
                    self._log.set_clock(gps_clock, has_room)
            self._append(self._affordable([*self._held, *entries]))
            self._held.clear()
        except OSError as error:
            self.wants_frames = False
            self._held += (each for each in entries if each.topic in (EVENTS, PICTURES))
            if limit := LIMITS.get(error.errno or 0):
                self._events.report(PART, f"{limit} full, not recording. {REMEDY}")
            else:
                cause = f"{self._space.folder}: {error.strerror}"
                self._events.report(PART, f"cannot write, not recording. {cause}.")
            return False
        if self._has_frames and not self.wants_frames:
            self._events.report(PART, f"{self._room.limit} low, no more frames. {REMEDY}")
        elif self._warning:
            self._events.report(PART, self._warning)
        else:
            self._events.recover(PART, "recording again")
        return True

    def close(self) -> None:
        if self._log:
            self._log.catch_up(DATING_SECONDS)
            self._log.close()

    def _measure(self, wanted: int) -> None:
        now = time.monotonic()
        if now - self._measured > MEASURE_SECONDS:
            if self._log and not self._log.path.exists():  # deleted, or its card was taken out
                lost = self._log
                self._log = None
                self._events.report(PART, "file gone, starting another", is_fault=False)
                with suppress(OSError):
                    lost.close()
            self._room, self._measured = self._space.measure(), now
        while self._room.after(wanted).is_low and (oldest := self._space.deletable()):
            oldest.unlink()
            self._events.report(PART, f"deleted oldest flight. It was {oldest.name}.", False)
            self._room = self._space.measure()
        room, flown = self._room, now - self._header.time
        will_fill = flown > SETTLING_SECONDS and room.room < self._written / flown * WARNING_SECONDS
        if not room.after(wanted).is_low and not will_fill:
            self._warning *= room.room < self._warned_at + RESUMING_BYTES
        elif not self._warning and not self._space.deletable():
            self._warning = f"{room.limit} low, {room.room / 1e6:.0f} MB left. {REMEDY}"
            self._warned_at = room.room

    def _affordable(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        index = 2 * self._log.file.index_size if self._log else len(self._header.data)
        results = [each for each in entries if each.topic is not CAMERA]
        room = self._room.after(CLOSING_BYTES + index)
        if room.room < max(_cost(results), self._needed_by_results):
            self._needed_by_results = self._needed_by_results or _cost(results) + RESUMING_BYTES
            raise OSError(errno.EDQUOT if room.limit == "quota" else errno.ENOSPC, "")
        self._needed_by_results = 0
        if room.after(_cost(entries)).is_for_results_only or room.room < self._needed_by_frames:
            self._needed_by_frames = self._needed_by_frames or room.room + RESUMING_BYTES
            self.wants_frames = False
            return results
        self.wants_frames, self._needed_by_frames = self._has_frames, 0
        return entries

    def _append(self, entries: Sequence[Entry]) -> None:
        before = self._log.file.size if self._log else 0
        self._log = self._log or FlightFile(
            self._space.folder, self._run, self._header, self._clock
        )
        if entries or not before:
            self._log.append(entries)
            self._log.file.sync()
        self._written += (grown := self._log.file.size - before)
        self._room = self._room.after(grown)
        self._log.catch_up(DATING_SECONDS)


def _cost(entries: Sequence[Entry]) -> int:
    return sum(len(each.data) + FRAMING_BYTES for each in entries)
