"""What travels inside TUNNEL messages. docs/mavlink.md defines the bytes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.arrays import Array
from edge.detections import Detections
from edge.mavlink.link import Message

PAYLOAD_TYPE = 0xD5D0  # in the range that MAVLink leaves to experiments
MAX_DATA = 88  # a SiK radio with error correction splits longer messages
VERSION = 1
BOXES, LABELS, STATE = (VERSION << 4 | kind for kind in (1, 2, 3))
BOXES_HEADER, LABELS_HEADER, STATE_BODY = (
    struct.Struct("<BBHHH"),
    struct.Struct("<BBB"),
    struct.Struct("<BBB"),
)
RECORD_BYTES = 8
RECORDS_PER_PACKET = (MAX_DATA - BOXES_HEADER.size) // RECORD_BYTES
MAX_CLASSES, MAX_LABEL_BYTES = 256, 40
EDGE_STEPS = 4095
EDGE_SHIFTS = np.array([16, 28, 40, 52], np.uint64)
STATES = ("starting", "detecting", "no frames", "stalled", "stopped")


@dataclass(frozen=True)
class Boxes:
    """Part of one frame's detections, with edges as fractions of the frame."""

    run: int
    frame: int
    age: float  # seconds from capture to sending
    total: int  # the frame's detections, whether they are sent or not
    found: Detections

    def encode(self) -> bytes:
        found = self.found
        edges = np.round(np.clip(found.xyxy, 0, 1) * EDGE_STEPS).astype(np.uint64) << EDGE_SHIFTS
        head = found.class_ids.astype(np.uint64) + np.round(found.scores * 255).astype(
            np.uint64
        ) * np.uint64(256)
        age = min(max(round(self.age * 1000), 0), 0xFFFF)
        header = BOXES_HEADER.pack(
            BOXES, self.run, self.frame & 0xFFFF, age, min(self.total, 0xFFFF)
        )
        return header + (head | np.bitwise_or.reduce(edges, axis=1)).astype("<u8").tobytes()


@dataclass(frozen=True)
class Labels:
    run: int
    first: int
    names: tuple[str, ...]

    def encode(self) -> bytes:
        return LABELS_HEADER.pack(LABELS, self.run, self.first) + "\0".join(self.names).encode()


@dataclass(frozen=True)
class State:
    run: int
    state: str

    def encode(self) -> bytes:
        return STATE_BODY.pack(STATE, self.run, STATES.index(self.state))


Packet = Boxes | Labels | State


def label_packets(run: int, labels: Sequence[str]) -> list[Labels]:
    packets: list[Labels] = []
    for index, label in enumerate(labels):
        name = label.replace("\0", " ").encode()[:MAX_LABEL_BYTES].decode(errors="ignore")
        longer = Labels(run, packets[-1].first, (*packets[-1].names, name)) if packets else None
        if longer and len(longer.encode()) <= MAX_DATA:
            packets[-1] = longer
        else:
            packets.append(Labels(run, index, (name,)))
    return packets


def to_message(packet: Packet) -> Message:
    data = packet.encode()
    # No target, so that one copy serves every ground station.
    return mavlink.MAVLink_tunnel_message(
        0, 0, PAYLOAD_TYPE, len(data), list(data.ljust(128, b"\0"))
    )


def from_message(message: Message) -> Packet | None:
    if message.get_type() != "TUNNEL" or message.payload_type != PAYLOAD_TYPE:
        return None
    return decode(bytes(message.payload[: message.payload_length]))


def decode(data: bytes) -> Packet | None:
    """None for all that is not a whole packet of a known version and kind."""
    kind = data[0] if data else None
    if kind == BOXES and len(data) % RECORD_BYTES == 0:
        _, run, frame, age, total = BOXES_HEADER.unpack_from(data)
        records: Array = np.frombuffer(data, "<u8")[1:]
        edges = (records[:, None] >> EDGE_SHIFTS & np.uint64(EDGE_STEPS)) / EDGE_STEPS
        class_ids, scores = records.view(np.uint8).reshape(-1, RECORD_BYTES)[:, :2].T
        return Boxes(
            run,
            frame,
            age / 1000,
            total,
            Detections(edges, scores / 255, class_ids.astype(np.int32)),
        )
    if kind == LABELS and len(data) > LABELS_HEADER.size:
        return Labels(data[1], data[2], tuple(data[3:].decode(errors="replace").split("\0")))
    if kind == STATE and len(data) == STATE_BODY.size and data[2] < len(STATES):
        return State(data[1], STATES[data[2]])
    return None
