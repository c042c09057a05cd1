"""One flight's file: its name, its times, and putting both right once GPS tells the time."""

import os
import struct
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from edge.files import is_being_written
from edge.recording.folder import flight_name, list_flights
from edge.recording.mcap_file import McapFile, Stamped
from edge.recording.reader import LAST_UNIX, Clock, LogReader
from edge.recording.topics import CLOCK, Entry

CHUNK_SECONDS, CHUNK_BYTES = 0.6, 4 << 20  # a cut or a bad block costs one chunk
STAMP = struct.Struct("<II")
SCRATCH = ".dating-{}.part"


class FlightFile:
    """A new log in `folder`, which starts with `header`. Failures are OSErrors."""

    def __init__(self, folder: Path, run: int, header: Entry, clock: Clock) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for left_over in folder.glob(SCRATCH.format("*")):
            if not is_being_written(left_over):
                left_over.unlink(missing_ok=True)
        self._number = max((each.number for each in list_flights(folder)), default=0) + 1
        self._run, self._start, self.clock = run, header.time, clock
        self._stamps = clock.offset  # MCAP's own times must not leap within a file
        self._dating: Generator[None, None, None] | None = None
        self.path = folder / self._name()
        self.file = McapFile(self.path, self._stamped([header], self._stamps))
        _sync_folder(folder)
        _sync_folder(folder.parent)

    def append(self, entries: Sequence[Entry]) -> None:
        for chunk in _chunks(entries):
            self.file.add_chunk(self._stamped(chunk, self._stamps))

    def set_clock(self, clock: Clock, has_room: bool) -> None:
        """Skyspot's readers apply it at once. For others, `catch_up` copies the file anew."""
        self.clock = clock
        with suppress(OSError):
            self.path = self.path.rename(self.path.with_name(self._name()))
            _sync_folder(self.path.parent)
        self._dating = self._copy_with_new_times() if has_room else None

    def catch_up(self, seconds: float) -> None:
        """Work on the copy for this long. If that fails, the first file simply carries on."""
        deadline = time.monotonic() + seconds
        with suppress(OSError):
            for _ in self._dating or ():
                if time.monotonic() > deadline:
                    return
        self._dating = None

    def close(self) -> None:
        if self._dating:
            self._dating.close()
        with closing(self.file):
            self.file.finish()

    def _name(self) -> str:
        start = self._start + self.clock.offset if self.clock.from_gps else None
        return flight_name(self._number, start, self._run)

    def _copy_with_new_times(self) -> Generator[None, None, None]:
        scratch = self.path.with_name(SCRATCH.format(self._number))
        chunks = filter(None, LogReader(self.path).chunks())
        spare = McapFile(scratch, self._stamped(next(chunks), self.clock.offset))
        try:
            for chunk in chunks:
                spare.add_chunk(self._stamped(chunk, self.clock.offset))
                yield
            spare.sync()
            scratch.replace(self.path)
            self.file, spare, self._stamps = spare, self.file, self.clock.offset
            _sync_folder(self.path.parent)
        finally:
            spare.close()
            scratch.unlink(missing_ok=True)

    def _stamped(self, entries: Sequence[Entry], offset: float) -> list[Stamped]:
        now, zero = entries[0].time, round(offset * 1e9)
        unix = min(max(now + self.clock.offset, 0), LAST_UNIX - 1)
        messages = []
        for each in Entry(CLOCK, now, CLOCK.pack(now, unix, self.clock.from_gps)), *entries:
            nanoseconds = min(max(zero + round(each.time * 1e9), 0), int(LAST_UNIX) * 10**9)
            stamp = STAMP.pack(*divmod(nanoseconds, 10**9)) if each.topic.is_stamped else b""
            messages.append(Stamped(each.topic, nanoseconds, each.frame, stamp + each.data))
        return messages


def _chunks(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """One frame's messages stay together."""
    first = size = 0
    for index, entry in enumerate(entries):
        is_full = size > CHUNK_BYTES or entry.time - entries[first].time > CHUNK_SECONDS
        if is_full and not 0 < entry.frame == entries[index - 1].frame:
            yield entries[first:index]
            first, size = index, 0
        size += len(entry.data)
    if entries:
        yield entries[first:]


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
