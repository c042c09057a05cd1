"""The bounded queue between the threads that have something to log and the one that writes."""

import threading
from collections.abc import Sequence

from edge.recording.topics import Entry

MAX_BYTES = 64 << 20
LEAST_FRAME_BYTES, MOST_FRAME_BYTES = 1 << 20, 32 << 20
ENTRY_BYTES = 200  # what Python spends on each


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self.size = self._taken = 0
        self._frame_bytes = MOST_FRAME_BYTES / 4

    @property
    def has_room_for_frames(self) -> bool:
        return self.size < self._frame_bytes

    def add(self, entries: Sequence[Entry]) -> bool:
        """All of them, or none."""
        size = sum(len(each.data) + ENTRY_BYTES for each in entries)
        with self._lock:
            if has_room := self.size + size <= MAX_BYTES:
                self._entries += entries
                self.size += size
        return has_room

    def take(self) -> list[Entry]:
        with self._lock:
            entries, self._entries = self._entries, []
            self._taken, self.size = self.size, 0
        return entries

    def note_pace(self, share: float) -> None:
        """The last write took `share` of its time. Frames must not make results wait for longer."""
        fitting = self._taken / share if share > 1 else self._frame_bytes * 1.25
        self._frame_bytes = min(max(fitting, LEAST_FRAME_BYTES), MOST_FRAME_BYTES)
