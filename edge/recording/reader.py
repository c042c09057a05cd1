"""Reading a log that may be cut off, damaged or hostile. All that is sound is kept.

The library's reader believes every length, and ends at the first damage.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from edge.errors import UserError
from edge.recording.mcap_file import MAX_RATIO, UNINDEXED_END
from edge.recording.topics import CLOCK, FORMAT, TOPICS, Entry, Topic

RECORD, CHUNK = struct.Struct("<BQ"), struct.Struct("<16xQII")
MESSAGE, STAMP_BYTES = struct.Struct("<BQHIQ8x"), 8
START = re.compile(rb"\x01.{16}skyspot [^,]{1,40}, log format (\d{1,6})", re.DOTALL)
START_BYTES = 96
ZSTD = b"\x04\0\0\0zstd"
ZSTD_AT = RECORD.size + CHUNK.size - 4  # from a chunk's first byte
MAX_CHUNK_BYTES = 256 << 20
BLOCK = 1 << 16
MAX_UPTIME, LAST_UNIX = 1e9, 4e9
BY_NAME = {each.name.encode(): each for each in TOPICS}


class Clock(NamedTuple):
    offset: float  # from the board's monotonic clock to Unix time
    from_gps: bool


class LogReader:
    """`clock`, `damaged` and `is_finished` tell of what has been read so far."""

    def __init__(self, path: Path) -> None:
        self.path, self.clock = path, Clock(0.0, False)
        self.damaged = 0  # stretches and messages that were skipped
        self.bytes_read = 0
        self.is_finished = False  # the recorder closed it
        self._topics: dict[int, Topic] = {}
        self._decompressor = zstandard.ZstdDecompressor()
        with path.open("rb") as file:
            magic, start = file.read(len(MCAP0_MAGIC)), file.read(START_BYTES)
        named = START.match(start)
        # The battery may have been pulled before even this much was written.
        if not MCAP0_MAGIC.startswith(magic) or (not named and len(start) == START_BYTES):
            raise UserError(f"{path} is not a Skyspot flight log. Give what `--record` wrote.")
        if named and int(named[1]) > FORMAT:
            raise UserError(f"{path} has log format {int(named[1])}. Upgrade Skyspot to read it.")

    def __iter__(self) -> Iterator[Entry]:
        for chunk in self.chunks():
            yield from chunk

    def final_clock(self) -> Clock:
        """It changes only once, when GPS first tells the time."""
        for _ in self.chunks():
            if self.clock.from_gps:
                break
        return self.clock

    def chunks(self) -> Iterator[list[Entry]]:
        """It keeps up with a file that grows meanwhile."""
        with self.path.open("rb", buffering=0) as file:
            place = last_tried = len(MCAP0_MAGIC)
            wasted = 0
            while wasted < 4 * (size := os.fstat(file.fileno()).st_size) + 1000 * BLOCK:
                file.seek(place)
                opcode, length = RECORD.unpack(file.read(RECORD.size).ljust(RECORD.size, b"\0"))
                fits = length <= min(size - place - RECORD.size, MAX_CHUNK_BYTES)
                if opcode == Opcode.CHUNK:
                    self.bytes_read = last_tried = place
                try:
                    if not fits or not Opcode.HEADER <= opcode <= Opcode.DATA_END:
                        raise ValueError("no record")
                    if opcode == Opcode.DATA_END and self._is_end(file, place, size):
                        return
                    if opcode == Opcode.CHANNEL:
                        self._take_channel(file.read(min(length, BLOCK)))
                    elif opcode == Opcode.CHUNK:
                        yield self._entries(self._unpacked(file.read(length)))
                    place += RECORD.size + length
                except (ValueError, struct.error, zstandard.ZstdError):
                    wasted += BLOCK + length * fits
                    if (following := _next_chunk(file, last_tried + 1)) is None:
                        self.damaged += fits and opcode == Opcode.CHUNK
                        return
                    place = last_tried = following
                    self.damaged += 1

    def _is_end(self, file: BinaryIO, place: int, size: int) -> bool:
        if not UNINDEXED_END.startswith(bytes([Opcode.DATA_END]) + _at(file, place + 1, 12)):
            return False
        has_summary = size - place > len(UNINDEXED_END)
        ending = _at(file, size - len(MCAP0_MAGIC), len(MCAP0_MAGIC))
        self.is_finished = has_summary and ending == MCAP0_MAGIC
        return True

    def _take_channel(self, body: bytes) -> None:
        number, _, length = struct.unpack_from("<HHI", body)
        if topic := BY_NAME.get(body[8 : 8 + length]):
            self._topics[number] = topic

    def _unpacked(self, body: bytes) -> bytes:
        size, checksum, name_length = CHUNK.unpack_from(body)
        data = body[CHUNK.size + name_length + 8 :]
        if size > min(MAX_RATIO * len(data), MAX_CHUNK_BYTES):
            raise ValueError("a decompression bomb")
        if name_length:
            if zstandard.frame_content_size(data) != size:
                raise ValueError("two sizes")
            data = self._decompressor.decompress(data)
        if zlib.crc32(data) != checksum:
            raise ValueError("a wrong checksum")
        return data

    def _entries(self, data: bytes) -> list[Entry]:
        """Each chunk starts with the clock, so that none depends on another."""
        entries: list[Entry] = []
        place, topics, zero = 0, self._topics, None
        while place < len(data):
            opcode, length, channel, sequence, nanoseconds = MESSAGE.unpack_from(data, place)
            start, place = place + MESSAGE.size, place + RECORD.size + length
            if opcode != Opcode.MESSAGE or not start <= place <= len(data):
                raise ValueError("no message")
            topic = topics.get(channel)
            if zero is None:
                uptime, unix, from_gps = CLOCK.unpack(data[start:place]).item()
                if topic is not CLOCK or not (abs(uptime) < MAX_UPTIME and 0 <= unix < LAST_UNIX):
                    raise ValueError("no clock")
                self.clock, zero = Clock(unix - uptime, from_gps), nanoseconds - round(uptime * 1e9)
            elif topic and topic is not CLOCK:
                payload = data[start + STAMP_BYTES * topic.is_stamped : place]
                entries.append(Entry(topic, (nanoseconds - zero) / 1e9, payload, sequence))
        return entries


def _at(file: BinaryIO, place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)


def _next_chunk(file: BinaryIO, place: int) -> int | None:
    while len(block := _at(file, place + ZSTD_AT, BLOCK)) >= len(ZSTD):
        if (found := block.find(ZSTD)) >= 0:
            return place + found
        place += len(block) - len(ZSTD) + 1
    return None
