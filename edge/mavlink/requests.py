"""Asking the autopilot for telemetry and for its time, and checking what then arrives."""

import math
from collections import Counter

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Message
from edge.mavlink.link import sender_of
from edge.mavlink.telemetry import Telemetry
from edge.profile import Profile

# In hertz. With a gimbal they come to about 2.5 kB/s, on the companion's port only.
ESSENTIAL = {"ATTITUDE": 25.0, "GLOBAL_POSITION_INT": 10.0, "GPS_RAW_INT": 2.0}
GIMBAL = {"GIMBAL_DEVICE_ATTITUDE_STATUS": 10.0}
OPTIONAL = {"DISTANCE_SENSOR": 5.0, "TERRAIN_REPORT": 1.0, "HOME_POSITION": 0.2, "SYSTEM_TIME": 1.0}
ZOOM = {"CAMERA_FOV_STATUS": 4.0, "CAMERA_SETTINGS": 4.0}
CHECK_SECONDS, LONGEST_WAIT = 5.0, 60.0
ENOUGH = 0.6  # of the rate that was asked for
FIRST_TRIPS, QUICK_SYNC_SECONDS, SYNC_SECONDS = 3, 0.5, 10.0


class Requests:
    def __init__(self, profile: Profile, telemetry: Telemetry) -> None:
        self._telemetry, camera = telemetry, profile.camera
        self._needed = ESSENTIAL | (GIMBAL if camera.mount == "gimbal" else {})
        self._wanted = self._needed | OPTIONAL | (ZOOM if camera.follow_zoom else {})
        self._wanted |= GIMBAL if camera.mount != "fixed" else {}
        self.cameras: set[int] = set()  # the vehicle's other cameras, which know the zoom
        self.slow: dict[str, float] = {}  # the needed messages that come too seldom, in hertz
        self.measured: dict[str, float] = {}  # all that are asked for
        self._boots, self._questions, self._checked = -1, 0, 0.0
        self._tries: Counter[str] = Counter()
        self._ask_at: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self._question: tuple[int, float] = 0, -math.inf

    def begin_again(self) -> None:
        """After a silence: a rebooted autopilot may send nothing with a time until it is asked."""
        self._boots = -1

    def hear(self, message: Message, now: float) -> bool:
        """True if it answers our question, which shows that the autopilot hears us."""
        autopilot, kind = self._telemetry.autopilot, message.get_type()
        if not autopilot or message.get_srcSystem() != autopilot[0]:
            return False
        self._counts[kind] += 1
        # Questions are broadcast, so an answer may be to another's, or from another.
        if kind == "TIMESYNC" and message.tc1 and sender_of(message) == autopilot:
            stamp, asked = self._question
            if message.ts1 == stamp:
                self._telemetry.hear_timesync(asked, message.tc1 / 1e9, now)
                return True
        return False

    def rates(self, now: float) -> list[Message]:
        """Commands for what is missing or slow. A ground station may reset rates at any time."""
        if not (autopilot := self._telemetry.autopilot):
            return []
        if self._boots != self._telemetry.boots:
            self._boots, self._questions = self._telemetry.boots, 0
            self._tries.clear()
            self._ask_at = dict.fromkeys(self._wanted, now)
            lacking = list(self._wanted)
        elif now - self._checked >= CHECK_SECONDS:
            lacking = self._lacking(now)
        else:
            return []
        self._checked = now
        self._counts.clear()
        commands = []
        for name in (each for each in lacking if now >= self._ask_at[each]):
            self._ask_at[name] = now + min(CHECK_SECONDS * 2 ** self._tries[name], LONGEST_WAIT)
            self._tries[name] = min(self._tries[name] + 1, 8)
            request = getattr(mavlink, f"MAVLINK_MSG_ID_{name}"), 1e6 / self._wanted[name]
            commands += [
                mavlink.MAVLink_command_long_message(
                    autopilot[0],
                    target,
                    mavlink.MAV_CMD_SET_MESSAGE_INTERVAL,
                    0,
                    *request,
                    *[0] * 5,
                )
                for target in [autopilot[1], *(self.cameras if name in ZOOM else ())]
            ]
        return commands

    def _lacking(self, now: float) -> list[str]:
        rates = {name: self._counts[name] / (now - self._checked) for name in self._wanted}
        self.measured = {name: round(rate, 1) for name, rate in rates.items()}
        slow = {name: rate for name, rate in rates.items() if rate < self._wanted[name] * ENOUGH}
        self.slow = {name: rate for name, rate in slow.items() if name in self._needed}
        for name in rates.keys() - slow.keys():
            self._tries[name] = 0
        # A sensor that the vehicle does not have is asked for once a minute.
        for name in slow.keys() - self._needed.keys() - ZOOM.keys():
            if self._tries[name] == 1 and not rates[name]:
                self._tries[name], self._ask_at[name] = 8, now + LONGEST_WAIT
        return list(slow)

    def question(self, now: float) -> Message | None:
        """A TIMESYNC, if one is due. It must leave at once, and then be `asked`."""
        if self._boots < 0:
            return None
        eager = self._telemetry.clock.trips < FIRST_TRIPS and self._questions < 2 * FIRST_TRIPS
        if now - self._question[1] < (QUICK_SYNC_SECONDS if eager else SYNC_SECONDS):
            return None
        return mavlink.MAVLink_timesync_message(0, int(now * 1e9))

    def asked(self, question: Message, now: float) -> None:
        self._question = question.ts1, now
        self._questions += 1
