"""Writing MCAP so that the file is whole after every chunk.

The library's own writer cannot go on after a full disk, leaves no footer if it is killed, and keeps
its index in memory. This one is made of the library's records.
"""

import os
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from edge.files import mark_as_being_written
from edge.recording.topics import FORMAT, TOPICS, Topic

LIBRARY = f"skyspot {version('skyspot')}, log format {FORMAT}"
MAX_RATIO = 100  # readers refuse more, as a decompression bomb
SCHEMA_ENCODINGS = {"ros1": "ros1msg", "json": "jsonschema"}
CHANNELS = {topic: number for number, topic in enumerate(TOPICS, 1)}


class Stamped(NamedTuple):
    topic: Topic
    nanoseconds: int
    sequence: int
    data: bytes


def _bytes(items: Iterable[records.McapRecord]) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())


def _footer(summary_start: int = 0, offsets_start: int = 0) -> bytes:
    return _bytes([records.Footer(summary_start, offsets_start, 0)]) + MCAP0_MAGIC


SCHEMAS = _bytes(
    records.Schema(
        id=number,
        data=topic.schema.encode(),
        encoding=SCHEMA_ENCODINGS[topic.encoding],
        name=topic.type_name,
    )
    for topic, number in CHANNELS.items()
)
CHANNEL_RECORDS = _bytes(
    records.Channel(
        id=number, topic=topic.name, message_encoding=topic.encoding, metadata={}, schema_id=number
    )
    for topic, number in CHANNELS.items()
)
DATA_END = _bytes([records.DataEnd(0)])
UNINDEXED_END = DATA_END + _footer()


class McapFile:
    """A new file. A write that fails raises OSError, and leaves the file as it was."""

    def __init__(self, path: Path, first_chunk: Sequence[Stamped]) -> None:
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._counts: Counter[int] = Counter()
        self._chunks = self.size = self.index_size = self._end = 0
        self._start = 1 << 63
        self._index = tempfile.TemporaryFile(dir=path.parent, prefix=".", buffering=0)  # noqa: SIM115
        try:
            self._file = path.open("xb", buffering=0)
        except OSError:
            self._index.close()
            raise
        mark_as_being_written(self._file)
        try:
            header = _bytes([records.Header("", LIBRARY)])
            self._extend(MCAP0_MAGIC + header + SCHEMAS + CHANNEL_RECORDS)
            self.add_chunk(first_chunk)
        except OSError:
            self.close()
            path.unlink()
            raise

    def add_chunk(self, messages: Sequence[Stamped]) -> None:
        builder = RecordBuilder()
        places: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for topic, time, sequence, data in messages:
            places[channel := CHANNELS[topic]].append((time, builder.count))
            records.Message(channel, time, data, time, sequence).write(builder)
        plain, times = bytes(builder.end()), [each.nanoseconds for each in messages]
        start, end = min(times), max(times)
        method, packed = "zstd", self._compressor.compress(plain)
        if len(plain) > MAX_RATIO * len(packed):
            method, packed = "", plain
        records.Chunk(method, packed, end, start, zlib.crc32(plain), len(plain)).write(builder)
        length, offsets = builder.count, {}
        for channel, rows in places.items():
            offsets[channel] = self.size + builder.count
            records.MessageIndex(channel, rows).write(builder)
        index = records.ChunkIndex(
            chunk_length=length,
            chunk_start_offset=self.size,
            compression=method,
            compressed_size=len(packed),
            message_end_time=end,
            message_index_length=builder.count - length,
            message_index_offsets=offsets,
            message_start_time=start,
            uncompressed_size=len(plain),
        )
        _write_at(self._index.fileno(), self.index_size, indexed := _bytes([index]))
        self._extend(bytes(builder.end()))
        self.index_size += len(indexed)
        self._chunks += 1
        self._start, self._end = min(self._start, start), max(self._end, end)
        self._counts.update({channel: len(rows) for channel, rows in places.items()})

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def finish(self) -> None:
        """Add the summary, with which a viewer can seek."""
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(CHANNELS),
            channel_message_counts=self._counts,
            chunk_count=self._chunks,
            message_count=self._counts.total(),
            message_end_time=self._end,
            message_start_time=min(self._start, self._end),
            metadata_count=0,
            schema_count=len(CHANNELS),
        )
        self._index.seek(0)
        groups = {
            Opcode.SCHEMA: SCHEMAS,
            Opcode.CHANNEL: CHANNEL_RECORDS,
            Opcode.STATISTICS: _bytes([statistics]),
            Opcode.CHUNK_INDEX: self._index.read(self.index_size),
        }
        start = place = self.size + len(DATA_END)
        offsets = []
        for opcode, group in groups.items():
            offsets.append(records.SummaryOffset(opcode, place, len(group)))
            place += len(group)
        self._extend(
            b"", b"".join([DATA_END, *groups.values(), _bytes(offsets), _footer(start, place)])
        )
        self.sync()

    def close(self) -> None:
        self._index.close()
        self._file.close()

    def _extend(self, data: bytes, end: bytes = UNINDEXED_END) -> None:
        descriptor = self._file.fileno()
        try:
            _write_at(descriptor, self.size, data + end)
        except OSError:
            with suppress(OSError):
                os.ftruncate(descriptor, self.size + len(UNINDEXED_END))
                _write_at(descriptor, self.size, UNINDEXED_END)
            raise
        self.size += len(data)


def _write_at(descriptor: int, offset: int, data: bytes) -> None:
    os.lseek(descriptor, offset, os.SEEK_SET)
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
