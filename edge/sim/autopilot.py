"""A simulated autopilot: it sends telemetry, and routes between the companion and the radio."""

import math
import time
from collections.abc import Callable

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Codec, Message
from edge.mavlink.link import sender_of
from edge.mavlink.transport import Transport
from edge.sim.drone import HEIGHT, SimulatedDrone, place_of
from edge.stopping import Stop

SYSTEM = 7  # not the usual 1, to show that the runtime takes the vehicle's id
GROUND_ALTITUDE = 500.0
HEARTBEAT = mavlink.MAVLINK_MSG_ID_HEARTBEAT


class SimulatedAutopilot:
    """Like a real one on a fresh port, it sends only heartbeats until it is asked for more."""

    def __init__(
        self,
        drone: SimulatedDrone,
        companion: Transport,
        radio: Transport,
        gps_time: Callable[[], float] = time.time,
        radio_poll_seconds: float = 0.005,
    ) -> None:
        self._gps_time, self._poll_seconds = gps_time, radio_poll_seconds
        self._drone, self._companion, self._radio = drone, companion, radio
        self._codec, self._sequence = Codec(), 0
        self._intervals, self._due = {HEARTBEAT: 1.0}, {HEARTBEAT: 0.0}

    def serve(self, stop: Stop) -> None:
        routes = (self._companion, Codec(), self._radio), (self._radio, Codec(), self._companion)
        busy = True
        while busy or not stop.is_due():
            now, busy = time.monotonic(), False
            if due := [each for each, moment in self._due.items() if now >= moment]:
                telemetry = self._telemetry(now)
                for each in due:
                    self._due[each] = now + self._intervals[each]
                    self._send(telemetry[each])
            wait = min(max(min(self._due.values()) - time.monotonic(), 0), self._poll_seconds)
            for source, codec, target in routes:
                for message in codec.decode(source.read(wait * (source is self._companion))):
                    busy = True
                    if not self._obey(message):
                        target.write(bytes(message.get_msgbuf()))

    def _send(self, message: Message) -> None:
        frame = self._codec.encode(message, SYSTEM, mavlink.MAV_COMP_ID_AUTOPILOT1, self._sequence)
        self._sequence += 1
        self._companion.write(frame)
        if message.get_msgId() == HEARTBEAT:
            self._radio.write(frame)

    def _obey(self, message: Message) -> bool:
        """False if the message is not for the autopilot."""
        now = time.monotonic()
        if message.get_type() == "TIMESYNC":
            uptime = int((now - self._drone.started) * 1e9)
            self._send(mavlink.MAVLink_timesync_message(uptime, message.ts1))
            return True
        if message.get_type() != "COMMAND_LONG" or message.target_component != 1:
            return False
        wanted, result = int(message.param1), mavlink.MAV_RESULT_UNSUPPORTED
        if message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL and wanted in self._telemetry(
            now
        ):
            self._intervals[wanted], self._due[wanted] = message.param2 / 1e6, now
            result = mavlink.MAV_RESULT_ACCEPTED
        self._send(
            mavlink.MAVLink_command_ack_message(message.command, result, 0, 0, *sender_of(message))
        )
        return True

    def _telemetry(self, now: float) -> dict[int, Message]:
        position, (east_speed, south_speed), heading = self._drone.state(now)
        boot_ms = int((now - self._drone.started) * 1000)
        place = *map(round, place_of(position) * 1e7), round((GROUND_ALTITUDE + HEIGHT) * 1000)
        motion = -south_speed * 100, east_speed * 100, 0, math.degrees(heading) % 360 * 100
        kind = mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_GENERIC
        down = mavlink.MAV_SENSOR_ROTATION_PITCH_270
        messages = [
            mavlink.MAVLink_heartbeat_message(
                *kind, mavlink.MAV_MODE_FLAG_SAFETY_ARMED, 0, mavlink.MAV_STATE_ACTIVE, 3
            ),
            mavlink.MAVLink_global_position_int_message(
                boot_ms, *place, round(HEIGHT * 1000), *map(int, motion)
            ),
            mavlink.MAVLink_gps_raw_int_message(
                boot_ms * 1000, mavlink.GPS_FIX_TYPE_3D_FIX, *place, 80, 120, 0xFFFF, 0xFFFF, 14
            ),
            mavlink.MAVLink_system_time_message(int(self._gps_time() * 1e6), boot_ms),
            mavlink.MAVLink_attitude_message(boot_ms, 0, 0, heading, 0, 0, 0),
            mavlink.MAVLink_distance_sensor_message(
                boot_ms, 20, 12_000, round(HEIGHT * 100), 0, 0, down, 0
            ),
        ]
        return {each.get_msgId(): each for each in messages}
