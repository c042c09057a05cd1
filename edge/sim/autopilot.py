"""A simulated autopilot: it sends telemetry, and routes between the companion and the radio."""

import math
import time

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.link import Decoder, Message
from edge.mavlink.transport import Transport
from edge.sim.drone import HEIGHT, SimulatedDrone
from edge.stopping import Stop

SYSTEM = 7  # not the usual 1, to show that the runtime takes the vehicle's id
ORIGIN = (46.8, 8.2, 500.0)  # latitude, longitude and ground height of the scene's corner
METRES_PER_DEGREE = 111_320
TELEMETRY_RATE = 5


class SimulatedAutopilot:
    def __init__(self, drone: SimulatedDrone, companion: Transport, radio: Transport) -> None:
        self._drone, self._companion, self._radio = drone, companion, radio
        self._encoder = mavlink.MAVLink(None, SYSTEM, mavlink.MAV_COMP_ID_AUTOPILOT1)

    def serve(self, stop: Stop) -> None:
        routes = [
            (self._companion, Decoder(), self._radio),
            (self._radio, Decoder(), self._companion),
        ]
        ticks, due, busy = 0, time.monotonic(), True
        while busy or not stop.is_due():
            if time.monotonic() >= due:
                for message in self._telemetry(with_heartbeat=ticks % TELEMETRY_RATE == 0):
                    frame = bytes(message.pack(self._encoder))
                    self._encoder.seq = (self._encoder.seq + 1) % 256
                    self._companion.write(frame)
                    self._radio.write(frame)
                ticks, due = ticks + 1, due + 1 / TELEMETRY_RATE
            busy = False
            for source, decode, target in routes:
                for message in decode(source.read(0.005)):
                    target.write(bytes(message.get_msgbuf()))
                    busy = True

    def _telemetry(self, with_heartbeat: bool) -> list[Message]:
        (east, south), (east_speed, south_speed), heading = self._drone.pose()
        boot_ms = int((time.monotonic() - self._drone.started) * 1000)
        latitude = ORIGIN[0] - south / METRES_PER_DEGREE
        longitude = ORIGIN[1] + east / METRES_PER_DEGREE / math.cos(math.radians(ORIGIN[0]))
        position = latitude * 1e7, longitude * 1e7, (ORIGIN[2] + HEIGHT) * 1000, HEIGHT * 1000
        motion = -south_speed * 100, east_speed * 100, 0, math.degrees(heading) % 360 * 100
        kind = mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_GENERIC
        beat = mavlink.MAVLink_heartbeat_message(
            *kind, mavlink.MAV_MODE_FLAG_SAFETY_ARMED, 0, mavlink.MAV_STATE_ACTIVE, 3
        )
        return [
            *([beat] if with_heartbeat else []),
            mavlink.MAVLink_global_position_int_message(boot_ms, *map(int, position + motion)),
            mavlink.MAVLink_attitude_message(boot_ms, 0, 0, heading, 0, 0, 0),
        ]
