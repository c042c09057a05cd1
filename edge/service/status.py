"""Asking the running service how it is. It holds the camera and the link, so only it can know.

This needs only the standard library, since `skyspot flash` runs it on a drone with no runtime.
"""

import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

from edge.files import cache_folder

ANSWER_SECONDS = 3.0
MAX_BYTES = 1 << 16
CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


@dataclass(frozen=True)
class ServiceStatus:
    """Fields are only ever added, with defaults, so that other releases can read it."""

    pid: int
    version: int = 1
    uptime_s: float = 0
    model: str = ""  # the SHA-256 of the first bundle's file
    model_path: str = ""
    engine: str = ""
    state: str = "starting"  # as in the status packet
    faults: dict[str, str] = field(default_factory=dict)  # by part
    frames: int = 0
    fps: float = 0
    camera: str = ""  # the source, without its password
    camera_fps: float = 0
    frame_size: list[int] | None = None  # width, height
    latency_ms: float | None = None
    views: int = 1  # in use now
    objects: int = 0
    no_positions: str = ""  # the reason
    link: str = ""
    armed: bool | None = None  # unknown without a fresh heartbeat from the autopilot
    autopilot: str | None = None  # ardupilot, px4 or other, while it is heard
    autopilot_answers: bool = False  # so it hears us too
    ground_heard: bool = False
    telemetry_hz: dict[str, float] = field(default_factory=dict)  # empty until first measured
    slow_telemetry: dict[str, float] = field(default_factory=dict)


def socket_path() -> Path:
    """Where `skyspot run` listens."""
    return Path(os.environ.get("SKYSPOT_SOCKET") or cache_folder() / "status.sock")


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A name for `path` that fits the 108 bytes of a socket's address."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def is_own_user(connection: socket.socket) -> bool:
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
    return bool(CREDENTIALS.unpack(peer)[1] == os.geteuid())


def ask_status(path: Path | str | None = None) -> ServiceStatus | None:
    """None if no service of this user answers."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    return _ask(Path(path or socket_path()))


def _ask(path: Path) -> ServiceStatus | None:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            with short_address(path) as address:
                connection.connect(address)
            if not is_own_user(connection):
                return None
            with connection.makefile("rb") as answer:
                told = dict(json.loads(answer.read(MAX_BYTES)))
        known = {each.name for each in fields(ServiceStatus)}
        return ServiceStatus(**{name: told[name] for name in known & told.keys()})
    except (OSError, ValueError, TypeError):
        return None
