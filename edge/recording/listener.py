"""What is kept of the link's traffic, and the time that the GPS tells."""

import math

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Message
from edge.mavlink.link import sender_of
from edge.recording.messages import PLACE, pack_telemetry
from edge.recording.reader import LAST_UNIX, Clock
from edge.recording.topics import POSITION, TELEMETRY, Entry

FIRST_UNIX = 1.5e9  # an earlier time counts from the autopilot's boot
POSITION_SECONDS = 0.5


class Listener:
    def __init__(self) -> None:
        self.gps_clock: Clock | None = None
        self._has_fix, self._placed = False, -math.inf

    def entries(
        self, message: Message, now: float, autopilot: tuple[int, int] | None
    ) -> list[Entry]:
        kind, sender = message.get_type(), sender_of(message)
        if kind not in TELEMETRY or not autopilot or sender[0] != autopilot[0]:
            return []
        entries = [Entry(TELEMETRY[kind], now, pack_telemetry(message))]
        if sender != autopilot:
            return entries
        if kind == "GPS_RAW_INT":
            self._has_fix = message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
            self._hear_time(message.time_usec / 1e6, now)
        elif kind == "SYSTEM_TIME":
            self._hear_time(message.time_unix_usec / 1e6, now)
        elif kind == "GLOBAL_POSITION_INT" and self._has_fix and (message.lat or message.lon):
            place = PLACE.pack(message.lat / 1e7, message.lon / 1e7, message.alt / 1000)
            if now - self._placed >= POSITION_SECONDS:
                self._placed = now
                entries.append(Entry(POSITION, now, place))
        return entries

    def _hear_time(self, unix: float, now: float) -> None:
        """Before a fix, an autopilot's time may be a guess. After the first, none may leap."""
        if not self.gps_clock and self._has_fix and FIRST_UNIX < unix < LAST_UNIX:
            self.gps_clock = Clock(unix - now, True)
