"""Telling systemd that the service is ready, alive or stopping, as sd_notify(3) does."""

import os
import socket
from contextlib import suppress


def is_service() -> bool:
    return bool(os.environ.get("NOTIFY_SOCKET"))


def notify(state: str) -> None:
    """It never waits, and does nothing outside a service."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            abstract = address.startswith("@")
            target = f"\0{address[1:]}" if abstract else address
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, target)
