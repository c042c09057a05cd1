"""Sound inputs for the fuzzer to start from."""

import zipfile

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from benchmarks.fuzz_targets import (
    KINDS,
    STORED_LOG,
    joined,
    sound_manifest,
    sound_messages,
    zipped,
)
from edge.geo.pose import HeightSource, Lack
from edge.mavlink import packets
from edge.mavlink.framing import Codec
from edge.mavlink.records import Record
from edge.recording import topics
from tests.support import world

PLACE = 47.3, 8.5
PACKETS = [
    packets.Labels(0, ("person", "car")),
    packets.Status("detecting", Lack.NOTHING, False, 9, 1, 2, PLACE, 50, 90, (PLACE,) * 4),
    packets.Objects(
        2, (Record(1, 0, 0.5, 3, 1, PLACE, 4, HeightSource.HOME), Record(2, 1, 0.5, 3, 1))
    ),
    packets.Piece(1, 7, 0, 2, b"picture"),
    packets.Request(1),
    packets.Notice(True, "camera", "frozen"),
]


def seeds() -> dict[str, list[bytes]]:
    position = np.array([0, 0, -50.0])
    told = [world.autopilot_heartbeat(), world.home_message()]
    for time in 0, 0.06, 0.12:
        told += world.pose_messages(time, position)
    told += [
        world.range_message(50),
        world.terrain_message(position, 50),
        mavlink.MAVLink_system_time_message(18 * 10**14, 0),
        mavlink.MAVLink_statustext_message(4, b"Battery low"),
        mavlink.MAVLink_camera_settings_message(0, 0, 10, 0),
        mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, 0, [1, 0, 0, 0], 0, 0, 0, 0),
    ]
    tunnels = [packets.to_message(1, each) for each in PACKETS]
    frames = [Codec().encode(each, 1, 1, 0) for each in told + tunnels]
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    entries = sound_messages()
    is_image = [topics.TOPICS[kind % 16] in (topics.CAMERA, topics.PICTURES) for kind, _ in entries]
    return {
        "packet": [joined([(0, bytes(each.payload[: each.payload_length])) for each in tunnels])],
        "framing": [b"".join(frames), Codec(bytes(32)).encode(tunnels[0], 1, 1, 0)],
        "telemetry": [
            joined(
                [(KINDS.index(m.get_msgId()), f[10:-2]) for m, f in zip(told, frames, strict=False)]
            )
        ],
        "tlog": [b"".join((n * 10**4).to_bytes(8, "big") + f for n, f in enumerate(frames))],
        "bundle": [zipped(sound_manifest(), each) for each in methods],
        "manifest": [bytes(8)],
        "log": [STORED_LOG.read_bytes()],
        "log_values": [bytes(range(30))],
        "log_messages": [
            joined(entries),
            joined(
                [each for each, left_out in zip(entries, is_image, strict=True) if not left_out]
            ),
        ],
    }
