"""Asking the running service how it is. It holds the camera and the link, so only it can know."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edge.files import cache_folder

ANSWER_SECONDS = 3.0
MAX_BYTES = 1 << 16
CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class ServiceStatus(BaseModel):
    """Fields are only ever added, with defaults, so that other releases can read it."""

    version: int = 1
    pid: int
    uptime_s: float = 0
    model: str = ""  # the SHA-256 of the first bundle's file
    model_path: str = ""
    engine: str = ""
    state: str = "starting"  # as in the status packet
    faults: dict[str, str] = {}  # by part
    frames: int = 0
    fps: float = 0
    camera_fps: float = 0
    frame_size: tuple[int, int] | None = None  # width, height
    latency_ms: float | None = None
    views: int = 1  # in use now
    objects: int = 0
    no_positions: str = ""  # the reason
    link: str = ""
    armed: bool | None = None  # unknown without a fresh heartbeat from the autopilot
    autopilot: str | None = None  # ardupilot, px4 or other, while it is heard
    autopilot_answers: bool = False  # so it hears us too
    ground_heard: bool = False
    telemetry_hz: dict[str, float] = {}  # empty until first measured
    slow_telemetry: dict[str, float] = {}


def socket_path() -> Path:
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
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            with short_address(Path(path or socket_path())) as address:
                connection.connect(address)
            if not is_own_user(connection):
                return None
            with connection.makefile("rb") as answer:
                return ServiceStatus.model_validate_json(answer.read(MAX_BYTES))
    except (OSError, ValidationError):
        return None
