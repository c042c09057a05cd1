"""The bounded queue between the threads that have something to log and the one that writes."""

import threading
from collections.abc import Sequence

from edge.recording.topics import Entry

MAX_BYTES = 64 << 20
FRAME_BYTES = 16 << 20  # with more than this waiting, no further frame is taken
ENTRY_BYTES = 200  # what Python spends on each


class Backlog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self.size = 0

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
            entries, self._entries, self.size = self._entries, [], 0
        return entries
