"""Who is heard on the link, and whether the autopilot hears us. Any thread may ask."""

import math

from pymavlink.dialects.v20 import common as mavlink

from edge.events import Events
from edge.mavlink.framing import Message
from edge.mavlink.link import RECEIVER, is_autopilot, sender_of

FRESH_SECONDS = 3.0  # heartbeats come once a second
FIRST_SECONDS = 5.0
ANSWER_SECONDS = 25.0  # TIMESYNC is asked every 10 s
NAMES = {mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ardupilot", mavlink.MAV_AUTOPILOT_PX4: "px4"}


class Contact:
    def __init__(self, now: float) -> None:
        self._started = now
        self._beat: tuple[float, Message] = -math.inf, None
        self._armed_at = self._answered_at = self._ground_at = -math.inf

    def hear(self, message: Message, identity: tuple[int, int], now: float) -> None:
        """`identity` is our own system and component."""
        system = identity[0]
        if message.get_type() == "COMMAND_ACK" and message.get_srcSystem() == system:
            to_us = (message.target_system, message.target_component) == identity
            self._answered_at = now if to_us else self._answered_at
        if message.get_type() != "HEARTBEAT":
            return
        if is_autopilot(message) and message.get_srcSystem() == system:
            if message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED:
                self._armed_at = now
            self._beat = now, message
        elif message.type == mavlink.MAV_TYPE_GCS or sender_of(message) == RECEIVER:
            self._ground_at = now

    def hear_answer(self, now: float) -> None:
        self._answered_at = now

    def autopilot(self, now: float) -> str | None:
        """Its kind, while it is heard."""
        when, beat = self._beat
        return NAMES.get(beat.autopilot, "other") if now - when < FRESH_SECONDS else None

    def armed(self, now: float) -> bool | None:
        """Armed lasts over a few heartbeats, in case a second component says otherwise."""
        return now - self._armed_at < FRESH_SECONDS if self.autopilot(now) else None

    def answers(self, now: float) -> bool:
        return bool(self.autopilot(now)) and now - self._answered_at < ANSWER_SECONDS

    def hears_ground(self, now: float) -> bool:
        return now - self._ground_at < 2 * FRESH_SECONDS

    def report(self, events: Events, now: float) -> None:
        if self.autopilot(now):
            events.recover("autopilot", "heard")
        elif self._beat[1]:
            events.report("autopilot", "silent. Objects have no position until it is back.")
        elif now - self._started > FIRST_SECONDS:
            events.report("autopilot", "not heard. Objects have no position until it is.")
