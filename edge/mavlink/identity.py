"""Taking the vehicle's system id, and a camera component id that no other camera holds."""

import secrets

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Message
from edge.mavlink.link import is_autopilot, sender_of
from edge.profile import LinkSettings

CAMERA_IDS = range(100, 106)
LISTEN_SECONDS = 1.2  # every component's heartbeat comes once a second


class Identity:
    def __init__(self, settings: LinkSettings, now: float) -> None:
        self._system, self._component = settings.system_id, settings.component_id
        self._others: set[tuple[int, int]] = set()
        self._told = bool(self._system and self._component)
        self._started = now
        self.mark = secrets.randbits(32)

    def hear(self, message: Message) -> None:
        if message.get_type() != "HEARTBEAT" or message.custom_mode == self.mark:
            return
        if is_autopilot(message):
            self._system = self._system or message.get_srcSystem()
        if message.get_srcComponent() in CAMERA_IDS:
            self._others.add(sender_of(message))

    def is_settled(self, now: float) -> bool:
        return self._told or now - self._started > LISTEN_SECONDS

    @property
    def system(self) -> int:
        return self._system or 1  # until an autopilot is heard, the id that nearly all have

    @property
    def cameras(self) -> set[int]:
        return {component for system, component in self._others if system == self.system}

    @property
    def component(self) -> int:
        free = (each for each in CAMERA_IDS if each not in self.cameras)
        return self._component or int(next(free, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER))
