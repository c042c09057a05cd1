"""What the fuzzer calls. Each takes any bytes, and may refuse them only with a UserError."""

import hashlib
import io
import json
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.bundle import FLOAT_GRAPH, MANIFEST, load_bundle
from edge.errors import UserError
from edge.geo.locate import Locator
from edge.geo.pose import Lack
from edge.ground.formats import FORMATS
from edge.ground.site import Site
from edge.ground.situation import Situation
from edge.inference.grid import make_grid
from edge.mavlink import packets
from edge.mavlink.framing import Codec
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.tlog import LogPlayer
from edge.profile import CameraSettings, GeoSettings
from edge.recording import topics
from edge.recording.figures import overview, timeline, trail
from edge.recording.listener import Listener
from edge.recording.mcap_file import McapFile, Stamped
from edge.recording.moments import Moment, moments, read_header
from edge.recording.outputs import documents_of
from edge.recording.reader import LogReader
from edge.recording.rerun import rerun
from edge.recording.summary import FlightSummary, objects_of

PIECE = struct.Struct("<BH")  # a kind and a length, so that one input holds many messages
KINDS = [getattr(mavlink, f"MAVLINK_MSG_ID_{each}") for each in topics.TELEMETRY_KINDS]
STORED_LOG = Path(__file__).parents[1] / "tests/edge/stored/format-1.mcap"
ODD_NUMBERS = (
    0,
    1,
    -1,
    2,
    89.9999,
    90,
    180,
    255,
    1e-300,
    9e5,
    -9e5,
    1e9,
    1e38,
    -1e308,
    math.inf,
    math.nan,
)
ODD_VALUES = (*ODD_NUMBERS, 10**30, None, True, "", "\0", "\ud800", "/", "x" * 5000, [], [[]], {})
CAMERA = CameraSettings(hfov=60, max_zoom=10)


def joined(parts: list[tuple[int, bytes]]) -> bytes:
    return b"".join(PIECE.pack(kind, len(body)) + body for kind, body in parts)


def pieces(data: bytes) -> list[tuple[int, bytes]]:
    parts, place = [], 0
    while place + PIECE.size <= len(data):
        kind, length = PIECE.unpack_from(data, place)
        place += PIECE.size + length
        parts.append((kind, data[place - length : place]))
    return parts


def packet(data: bytes, _: Path) -> None:
    """Through to all that the ground makes of packets."""
    situation = Situation()
    for _, body in pieces(data):
        if heard := packets.decode(body[:128]):
            situation.take((1, 100), *heard)
    json.dumps(json.loads(Site(situation).get("/changes/0")[1]), allow_nan=False)
    for each in FORMATS.values():
        each.document(situation.reports())


def framing(data: bytes, _: Path) -> None:
    for key in None, bytes(32):
        codec = Codec(key)
        for part in data[: len(data) // 2], data[len(data) // 2 :], b"":
            for message in codec.decode(part):
                packets.from_message(message)


def telemetry(data: bytes, _: Path) -> None:
    """With right checksums, which a fuzzer would seldom find."""
    heard, listener, locator = Telemetry(CAMERA), Listener(), Locator(CAMERA, GeoSettings())
    for index, (kind, body) in enumerate(pieces(data)):
        number, body = KINDS[kind % len(KINDS)], body[:255]
        frame = bytes([len(body), 0, 0, 0, 1, 1]) + number.to_bytes(3, "little") + body
        checksum = mavlink.x25crc(frame + bytes([mavlink.mavlink_map[number].crc_extra])).crc
        for message in Codec().decode(b"\xfd" + frame + checksum.to_bytes(2, "little")):
            heard.hear(message, index / 50)
            listener.entries(message, index / 50, heard.autopilot)
        if not isinstance(view := locator.view(heard.pose_at(index / 50), (72, 128)), Lack):
            view.footprint(1)


def tlog(data: bytes, folder: Path) -> None:
    (path := folder / "flight.tlog").write_bytes(data)
    with suppress(UserError):
        player = LogPlayer(path, 0, Telemetry(CAMERA))
        for time in 0, 1, 1e9:
            player.pose_at(time)


def bundle(data: bytes, folder: Path) -> None:
    (path := folder / "model.skyspot").write_bytes(data)
    with suppress(UserError):
        loaded = load_bundle(path)
        loaded.graph(loaded.choose_precision(None, "fp32"))
        manifest = loaded.manifest
        fit = manifest.input.fit((72, 128))
        fit.canvas(np.zeros((72, 128, 3), np.uint8))
        if not manifest.imported:
            make_grid.__wrapped__(manifest.levels, (64, 64))
        json.dumps(manifest.model_dump(), allow_nan=False, ensure_ascii=False).encode()


def zipped(manifest: bytes, method: int = zipfile.ZIP_STORED) -> bytes:
    stream, digest = io.BytesIO(), hashlib.sha256(b"graph").hexdigest().encode()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(MANIFEST, manifest.replace(b"HASH", digest))
        archive.writestr(FLOAT_GRAPH, b"graph")
    return stream.getvalue()


@cache
def sound_manifest() -> bytes:
    fields = load_bundle().manifest.model_dump()
    fields["input"] |= {"fixed": (64, 64), "long_side": 64}
    return json.dumps(fields | {"sha256": {FLOAT_GRAPH: "HASH"}}).encode()


def with_odd_values(text: bytes, choices: bytes) -> bytes:
    """Two bytes choose a place in the JSON, and what goes there."""

    def slots(node: Any) -> Iterator[tuple[Any, Any]]:
        keys = (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        )
        for key in keys:
            yield node, key
            yield from slots(node[key])

    places = list(slots(root := json.loads(text)))
    for place, value in zip(choices[:8:2], choices[1::2], strict=False):
        node, key = places[place % len(places)]
        node[key] = ODD_VALUES[value % len(ODD_VALUES)]
    return json.dumps(root).encode()


def manifest(data: bytes, folder: Path) -> None:
    bundle(zipped(with_odd_values(sound_manifest(), data)), folder)


def log(data: bytes, folder: Path) -> None:
    (path := folder / "flight.mcap").write_bytes(data)
    _read_log(path)


def log_messages(data: bytes, folder: Path) -> None:
    """Within a sound file, so that the checksums let them through."""
    (path := folder / "flight.mcap").unlink(missing_ok=True)
    messages = [Stamped(topics.CLOCK, 0, 0, topics.CLOCK.pack(0, 1.8e9, True))]
    for index, (kind, body) in enumerate(pieces(data)):
        topic = topics.TOPICS[kind % 16]
        messages.append(
            Stamped(topic, index * 10**7, kind // 16, bytes(8 * topic.is_stamped) + body)
        )
    McapFile(path, messages).close()
    _read_log(path)


@cache
def sound_messages() -> list[tuple[int, bytes]]:
    entries = (each for each in LogReader(STORED_LOG) if each.topic in topics.TOPICS[:16])
    return [(topics.TOPICS.index(each.topic) + 16 * each.frame, each.data) for each in entries]


def log_values(data: bytes, folder: Path) -> None:
    """Three bytes choose a message, one of its fields, and an odd number for it."""
    messages = list(sound_messages())
    for index, field, value in zip(data[::3], data[1::3], data[2::3], strict=False):
        kind, body = messages[index := index % len(messages)]
        topic, body = topics.TOPICS[kind % 16], bytearray(body)
        if topic is topics.FLIGHT:
            body = bytearray(with_odd_values(bytes(body), bytes([field, value])))
        elif isinstance(topic, topics.Struct | topics.Table):
            rows = np.frombuffer(body, topic.dtype, offset=len(body) % topic.dtype.itemsize)
            column = rows[topic.dtype.names[field % len(topic.dtype)]]
            with np.errstate(all="ignore"):
                column.flat[: 1 + value // 16] = np.array(ODD_NUMBERS[value % 16]).astype(
                    column.dtype
                )
        messages[index] = kind, bytes(body)
    log_messages(joined(messages), folder)


def _read_log(path: Path) -> None:
    with suppress(UserError):
        flights = [FlightSummary.of(path)]
        reports = [each.report for each in objects_of(flights)]
        documents_of(reports)
        page = overview(flights, reports), timeline(flights[0]), trail(flights[0], 0)
        json.dumps([*page, *map(vars, reports)], allow_nan=False)
        for item in moments(reader := LogReader(path), read_header(reader), with_images=True):
            with suppress(ValueError):  # which a replay counts as damage
                isinstance(item, Moment) and item.pixels()
        json.dumps(rerun(path, {}, None, None).figures())


TARGETS = {
    each.__name__: each
    for each in (packet, framing, telemetry, tlog, bundle, manifest, log, log_messages, log_values)
}
