"""The one place where messages leave: it enforces the allow-list and the byte budget."""

import time
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.transport import Transport

Message = Any  # one of pymavlink's generated classes

GROUND_STATION_SYSTEM = 255
# None of these can steer a vehicle, feed its estimator or change its settings.
ALLOWED = frozenset({"HEARTBEAT", "TUNNEL", "COMMAND_ACK", "CAMERA_INFORMATION"})
LARGEST_FRAME = 280
BURST_SECONDS = 0.25


class ForbiddenMessage(Exception):
    """A fault in Skyspot itself: it tried to send what it never may."""


class Budget:
    """A token bucket: over any span, at most `rate` bytes a second and one burst."""

    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.rate, self.burst = rate, max(rate * BURST_SECONDS, LARGEST_FRAME)
        self._clock = clock
        self._tokens, self._filled = float(LARGEST_FRAME), clock()

    def available(self) -> float:
        now = self._clock()
        self._tokens, self._filled = (
            min(self._tokens + (now - self._filled) * self.rate, self.burst),
            now,
        )
        return self._tokens

    def spend(self, size: int) -> None:
        self._tokens -= size


class Decoder:
    """Messages from a byte stream, with noise left out."""

    def __init__(self) -> None:
        self._parser = mavlink.MAVLink(None)
        self._parser.robust_parsing = True

    def __call__(self, data: bytes) -> list[Message]:
        messages = (self._parser.parse_buffer(data) or []) if data else []
        return [each for each in messages if each.get_msgId() in mavlink.mavlink_map]


class Link:
    """Not thread-safe: one thread owns a link."""

    def __init__(self, transport: Transport, system: int, component: int, budget: Budget) -> None:
        self._transport, self._decode = transport, Decoder()
        self._encoder = mavlink.MAVLink(None)
        self.system, self.component, self.budget = system, component, budget
        self.sent_bytes = 0

    def receive(self, timeout: float) -> list[Message]:
        return self._decode(self._transport.read(timeout))

    def send(self, message: Message) -> bool:
        """False if the budget has no room for it yet. What a broken link drops counts as sent."""
        kind = message.get_type()
        if kind not in ALLOWED:
            raise ForbiddenMessage(f"{kind} is not on the allow-list")
        if self.system == GROUND_STATION_SYSTEM or (
            kind == "HEARTBEAT" and message.type == mavlink.MAV_TYPE_GCS
        ):
            raise ForbiddenMessage("posing as a ground station would mask the link-loss failsafe")
        self._encoder.srcSystem, self._encoder.srcComponent = self.system, self.component
        frame = bytes(message.pack(self._encoder))
        if self.budget.available() < len(frame):
            return False
        self.budget.spend(len(frame))
        if self._transport.write(frame):
            self._encoder.seq = (self._encoder.seq + 1) % 256
            self.sent_bytes += len(frame)
        return True

    def close(self) -> None:
        self._transport.close()


def heartbeat(kind: int) -> Message:
    return mavlink.MAVLink_heartbeat_message(
        kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3
    )


def is_autopilot(message: Message) -> bool:
    return (
        message.get_type() == "HEARTBEAT"
        and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        and message.type != mavlink.MAV_TYPE_GCS
        and 0 < message.get_srcSystem() < GROUND_STATION_SYSTEM
    )
