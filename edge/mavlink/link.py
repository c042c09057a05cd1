"""The one place where messages leave: it enforces the allow-list and the byte budget."""

import time
from collections import deque
from collections.abc import Callable

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Codec, Message
from edge.mavlink.transport import Transport

Clock = Callable[[], float]

GROUND_STATION_SYSTEM = 255
# `skyspot ground`. Not 255: that listener must not stand in for the pilot's link.
RECEIVER = 200, mavlink.MAV_COMP_ID_USER1
# None of these can steer a vehicle, feed its estimator or change its settings.
ALLOWED = frozenset(
    {
        "HEARTBEAT",
        "TUNNEL",
        "STATUSTEXT",
        "TIMESYNC",
        "COMMAND_ACK",
        "CAMERA_INFORMATION",
        "VIDEO_STREAM_INFORMATION",
        "VIDEO_STREAM_STATUS",
        "CAMERA_TRACKING_IMAGE_STATUS",
        "CAMERA_TRACKING_GEO_STATUS",
    }
)
ALLOWED_COMMANDS = frozenset({mavlink.MAV_CMD_SET_MESSAGE_INTERVAL})


class ForbiddenMessage(Exception):
    """A fault in Skyspot itself: it tried to send what it never may."""


class Budget:
    """At most `rate` bytes in any one second."""

    def __init__(self, rate: float, clock: Clock = time.monotonic) -> None:
        self.rate, self._clock = rate, clock
        self._recent: deque[tuple[float, int]] = deque()
        self._spent = self.total = 0

    def available(self) -> float:
        while self._recent and self._recent[0][0] < self._clock() - 1:
            self._spent -= self._recent.popleft()[1]
        return self.rate - self._spent

    def spend(self, size: int) -> None:
        self._recent.append((self._clock(), size))
        self._spent += size
        self.total += size


class Link:
    """Not thread-safe: one thread owns a link."""

    def __init__(
        self,
        transport: Transport,
        system: int,
        component: int,
        budget: Budget,
        key: bytes | None = None,
    ) -> None:
        self.transport, self._codec = transport, Codec(key)
        self.system, self.component, self.budget = system, component, budget
        self.sent_bytes = self._sequence = 0

    def receive(self, timeout: float) -> list[Message]:
        return self._codec.decode(self.transport.read(timeout))

    def send(self, message: Message) -> bool:
        """False if the budget has no room for it yet. What a broken link drops counts as sent."""
        kind = message.get_type()
        if not (message.command in ALLOWED_COMMANDS if kind == "COMMAND_LONG" else kind in ALLOWED):
            raise ForbiddenMessage(f"{kind} is not on the allow-list")
        if self.system == GROUND_STATION_SYSTEM or (
            kind == "HEARTBEAT" and message.type == mavlink.MAV_TYPE_GCS
        ):
            raise ForbiddenMessage("posing as a ground station would mask the link-loss failsafe")
        frame = self._codec.encode(message, self.system, self.component, self._sequence)
        if self.budget.available() < len(frame):
            return False
        if self.transport.write(frame):
            self._sequence += 1
            self.sent_bytes += len(frame)
        self.budget.spend(len(frame))
        return True


def heartbeat(kind: int, mark: int = 0) -> Message:
    """`mark` lets a sender tell its own heartbeat, echoed, from another's."""
    return mavlink.MAVLink_heartbeat_message(
        kind, mavlink.MAV_AUTOPILOT_INVALID, 0, mark, mavlink.MAV_STATE_ACTIVE, 3
    )


def sender_of(message: Message) -> tuple[int, int]:
    return message.get_srcSystem(), message.get_srcComponent()


def is_autopilot(message: Message) -> bool:
    return (
        message.get_type() == "HEARTBEAT"
        and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        and message.type != mavlink.MAV_TYPE_GCS
        and 0 < message.get_srcSystem() < GROUND_STATION_SYSTEM
    )
