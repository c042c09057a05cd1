"""What travels inside TUNNEL messages. docs/mavlink.md defines the bytes."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.geo.earth import moved, offsets
from edge.geo.pose import Lack
from edge.mavlink.framing import Message
from edge.mavlink.records import RECORD_BYTES, Record, anchor_of, pack_record, unpack_record

PAYLOAD_TYPE = 0xD5D0  # in the range that MAVLink leaves to experiments
MAX_DATA = 88  # a SiK radio with error correction splits longer messages
VERSION = 1
HEADER_BYTES = 4
ANCHOR, STATUS, WHERE = struct.Struct("<hhH"), struct.Struct("<BBBHH"), struct.Struct("<iiHB")
CORNERS, PIECE, REQUEST = struct.Struct("<8h"), struct.Struct("<HHBB"), struct.Struct("<HI")
RECORDS_PER_PACKET = (MAX_DATA - HEADER_BYTES - ANCHOR.size) // RECORD_BYTES
PIECE_BYTES, MAX_PIECES = MAX_DATA - HEADER_BYTES - PIECE.size, 32
ALL_PIECES = (1 << MAX_PIECES) - 1
MAX_CLASSES, MAX_LABEL_BYTES = 256, 40
STATES = ("starting", "detecting", "no frames", "black picture", "stalled", "stopped")
TOO_HIGH = 0x80

Place = tuple[float, float]


class Objects(NamedTuple):
    total: int  # in the whole flight
    records: tuple[Record, ...]

    def encode(self) -> bytes:
        anchor = anchor_of(self.records)
        packed = (pack_record(each, anchor) for each in self.records)
        return ANCHOR.pack(*anchor, self.total) + b"".join(packed)

    @classmethod
    def decode(cls, body: bytes) -> "Objects":
        north, east, total = ANCHOR.unpack_from(body)
        starts = range(ANCHOR.size, len(body), RECORD_BYTES)
        return cls(
            total,
            tuple(unpack_record(body[at : at + RECORD_BYTES], (north, east)) for at in starts),
        )


class Labels(NamedTuple):
    first: int
    names: tuple[str, ...]

    def encode(self) -> bytes:
        return bytes([self.first]) + "\0".join(self.names).encode()

    @classmethod
    def decode(cls, body: bytes) -> "Labels":
        return cls(body[0], tuple(body[1:].decode(errors="replace").split("\0")))


class Status(NamedTuple):
    state: str
    lack: Lack = Lack.TELEMETRY
    too_high: bool = False
    fps: int = 0
    in_view: int = 0
    total: int = 0
    place: Place | None = None
    height: float = 0
    heading: float = 0  # degrees
    footprint: tuple[Place, ...] | None = None

    def encode(self) -> bytes:
        flags = self.lack | TOO_HIGH * self.too_high
        body = STATUS.pack(
            STATES.index(self.state), flags, min(self.fps, 255), self.in_view, self.total
        )
        if self.place:
            north, east = (round(each * 1e7) for each in self.place)
            height, heading = min(round(self.height), 0xFFFF), round(self.heading / 360 * 256) % 256
            body += WHERE.pack(north, east, height, heading)
        if self.place and self.footprint:
            halves = offsets(np.array(self.place), np.array(self.footprint)) * 2
            body += CORNERS.pack(*halves.round().clip(-32767, 32767).astype(int).ravel())
        return body

    @classmethod
    def decode(cls, body: bytes) -> "Status":
        state, flags, *counts = STATUS.unpack_from(body)
        status = cls(STATES[state], Lack(flags & ~TOO_HIGH), bool(flags & TOO_HIGH), *counts)
        if rest := body[STATUS.size :]:
            north, east, height, heading = WHERE.unpack_from(rest)
            if abs(north) >= 90e7 or abs(east) > 180e7:
                raise ValueError("not a place")
            place = north / 1e7, east / 1e7
            status = status._replace(place=place, height=height, heading=heading * 360 / 256)
            if rest := rest[WHERE.size :]:
                corners = moved(np.array(place), np.reshape(CORNERS.unpack(rest), (4, 2)) / 2)
                status = status._replace(footprint=tuple(map(tuple, corners.round(6).tolist())))
        return status


class Piece(NamedTuple):
    """Part of a thumbnail. No `pieces` at all means that the object has none."""

    object_id: int
    checksum: int  # of the whole JPEG
    number: int
    pieces: int
    data: bytes

    def encode(self) -> bytes:
        return PIECE.pack(*self[:4]) + self.data

    @classmethod
    def decode(cls, body: bytes) -> "Piece":
        object_id, checksum, number, pieces = PIECE.unpack_from(body)
        if pieces > MAX_PIECES or number >= max(pieces, 1):
            raise ValueError("no such piece")
        return cls(object_id, checksum, number, pieces, body[PIECE.size :])


class Request(NamedTuple):
    """From the ground: for the pieces of a thumbnail, or with id 0 for the class names."""

    object_id: int
    wanted: int = ALL_PIECES  # one bit a piece

    def encode(self) -> bytes:
        return REQUEST.pack(*self)

    @classmethod
    def decode(cls, body: bytes) -> "Request":
        return cls(*REQUEST.unpack(body))


class Notice(NamedTuple):
    """The latest word on one part of the drone's runtime."""

    is_fault: bool
    part: str
    text: str

    def encode(self) -> bytes:
        words = f"{self.part}\0{self.text}".encode()[: MAX_DATA - HEADER_BYTES - 1]
        return bytes([self.is_fault]) + words.decode(errors="ignore").encode()

    @classmethod
    def decode(cls, body: bytes) -> "Notice":
        part, text = body[1:].decode(errors="replace").split("\0", 1)
        return cls(bool(body[0] & 1), part, text)


Packet = Objects | Labels | Status | Piece | Request | Notice
KINDS: tuple[type[Packet], ...] = (Objects, Labels, Status, Piece, Request, Notice)  # from 1


def label_packets(labels: Sequence[str]) -> list[Labels]:
    packets: list[Labels] = []
    for index, label in enumerate(labels):
        name = label.replace("\0", " ").encode()[:MAX_LABEL_BYTES].decode(errors="ignore")
        longer = Labels(packets[-1].first, (*packets[-1].names, name)) if packets else None
        if longer and HEADER_BYTES + len(longer.encode()) <= MAX_DATA:
            packets[-1] = longer
        else:
            packets.append(Labels(index, (name,)))
    return packets


def piece_count(jpeg: bytes) -> int:
    return math.ceil(len(jpeg) / PIECE_BYTES)


def to_message(run: int, packet: Packet, target: tuple[int, int] = (0, 0)) -> Message:
    """With no target, one copy serves every ground station."""
    kind = VERSION << 4 | KINDS.index(type(packet)) + 1
    data = bytes([kind]) + run.to_bytes(3, "little") + packet.encode()
    payload = list(data.ljust(128, b"\0"))
    return mavlink.MAVLink_tunnel_message(*target, PAYLOAD_TYPE, len(data), payload)


def from_message(message: Message) -> tuple[int, Packet] | None:
    if message.get_type() != "TUNNEL" or message.payload_type != PAYLOAD_TYPE:
        return None
    return decode(bytes(message.payload[: message.payload_length]))


def decode(data: bytes) -> tuple[int, Packet] | None:
    """The run and the packet. None for all that is not whole, or of another version or kind."""
    if len(data) <= HEADER_BYTES or data[0] >> 4 != VERSION or not data[0] & 15:
        return None
    try:
        packet = KINDS[(data[0] & 15) - 1].decode(data[HEADER_BYTES:])
    except (struct.error, IndexError, ValueError):
        return None
    return int.from_bytes(data[1:HEADER_BYTES], "little"), packet
