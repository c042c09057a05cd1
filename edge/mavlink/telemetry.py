"""The vehicle's recent telemetry, from which any thread can read the pose at a moment."""

import math
import threading
from collections.abc import Callable

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.arrays import Array
from edge.geo import rotation
from edge.geo.earth import distances, metres_per_degree, wrapped
from edge.geo.history import History, Reading
from edge.geo.pose import HeightSource, Lack, Pose
from edge.mavlink.framing import Message
from edge.mavlink.link import is_autopilot, sender_of
from edge.mavlink.timesync import RemoteClock
from edge.profile import CameraSettings

REBOOT_SECONDS = 2.0  # a smaller step back is a packet out of order
FRESH_SECONDS = {"fix": 3.0, "hfov": 2.0, "zoom": 2.0, "rangefinder": 1.0, "terrain": 5.0}
TERRAIN_METRES = 60.0  # a report from further away answers someone else's question
# Standard deviations of what a straight line between samples misses, and of the camera's delay.
ACCELERATION, ANGULAR_ACCELERATION, DELAY_ERROR = 2.0, math.radians(40), 0.02
YAW_LOCK, YAW_FROM_HEADING, YAW_FROM_NORTH = 16, 32, 64


class Telemetry:
    def __init__(self, camera: CameraSettings, system: int | None = None) -> None:
        self._camera, self._system = camera, system
        angles = camera.roll_deg, camera.pitch_deg, camera.yaw_deg
        self._mount = rotation.matrix(rotation.quaternion(*map(math.radians, angles)))
        self._lock = threading.Lock()
        self.autopilot: tuple[int, int] | None = None
        self.has_gimbal = camera.mount == "gimbal"
        self.boots = 0
        self.hearers: list[Callable[[Message, float], None]] = []  # they must not wait
        self._is_px4 = False
        self._gimbal_id: tuple[int, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self.clock = RemoteClock()
        self.home: Array | None = None
        self._home_is_told = False
        self._position, self._attitude, self._gimbal = History(), History(), History()
        self._gimbal_yaw = ""
        self._uptime = 0.0
        self._noted: dict[str, tuple[float, float]] = {}  # when, and the value

    def hear(self, message: Message, now: float) -> None:
        kind, sender = message.get_type(), sender_of(message)
        with self._lock:
            if not self.autopilot and is_autopilot(message) and self._system in (None, sender[0]):
                self.autopilot = sender
                self._is_px4 = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
            if sender == self.autopilot:
                self._hear_autopilot(kind, message, now)
            if self.autopilot and sender[0] == self.autopilot[0]:
                self._hear_payload(kind, message, now)
        for hearer in self.hearers:
            hearer(message, now)

    def hear_timesync(self, asked: float, remote: float, now: float) -> None:
        with self._lock:
            self.clock.hear_reply(asked, remote, now)

    def _stamp(self, message: Message, now: float) -> float:
        uptime = message.time_boot_ms / 1000
        if uptime < self._uptime - REBOOT_SECONDS:
            self._forget()
            self.boots += 1
        self._uptime = max(self._uptime, uptime)
        self.clock.hear_stamp(uptime, now)
        return float(uptime)

    def _hear_autopilot(self, kind: str, message: Message, now: float) -> None:
        if kind == "ATTITUDE" and math.isfinite(message.roll + message.pitch + message.yaw):
            time = self._stamp(message, now)
            turn = rotation.quaternion(message.roll, message.pitch, message.yaw)
            self._attitude.add_rotation(time, turn)
        elif kind == "GLOBAL_POSITION_INT":
            self._hear_position(message, now)
        elif kind == "GPS_RAW_INT":
            self._noted.pop("fix", None)
            if message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX:
                self._noted["fix"] = now, message.h_acc / 1000
        elif kind == "HOME_POSITION" and (message.latitude or message.longitude):
            self.home = np.array([message.latitude, message.longitude]) / 1e7
            self._home_is_told = True
        elif kind == "TERRAIN_REPORT" and (here := self._position.latest) is not None:
            there = np.array([message.lat, message.lon]) / 1e7
            if message.spacing and distances(here[:2], there) < TERRAIN_METRES:
                self._noted["terrain"] = now, here[2] - message.current_height
        elif kind == "DISTANCE_SENSOR":
            self._hear_range(message, now)

    def _hear_position(self, message: Message, now: float) -> None:
        time = self._stamp(message, now)
        if not (message.lat or message.lon) or abs(message.lat) >= 90e7:
            return
        place, above_home = np.array([message.lat, message.lon]) / 1e7, message.relative_alt / 1000
        # Until PX4 has a home, it gives the height above the sea in its place.
        if self._is_px4 and message.relative_alt == message.alt and not self._home_is_told:
            above_home = math.nan
        if self.home is None and abs(above_home) < 2 and "fix" in self._noted:
            self.home = place
        if (last := self._position.latest) is not None:
            place = last[:2] + wrapped(place - last[:2])  # no leap at the date line
        self._position.add(time, np.array([*place, message.alt / 1000, above_home]))

    def _hear_range(self, message: Message, now: float) -> None:
        here, turn = self._position.latest, self._attitude.latest
        if (
            here is not None
            and turn is not None
            and message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
            and message.min_distance < message.current_distance < message.max_distance
            and message.signal_quality != 1
        ):
            drop = message.current_distance / 100 * rotation.matrix(turn)[2, 2]
            self._noted["rangefinder"] = now, here[2] - drop

    def _hear_payload(self, kind: str, message: Message, now: float) -> None:
        camera = self._camera
        if kind == "GIMBAL_DEVICE_ATTITUDE_STATUS" and camera.mount != "fixed":
            self._hear_gimbal(message, now)
        elif kind == "CAMERA_FOV_STATUS" and 0.1 < message.hfov < 170:
            self._noted["hfov"] = now, message.hfov
        elif kind == "CAMERA_SETTINGS" and camera.max_zoom and 0 <= message.zoomLevel <= 100:
            self._noted["zoom"] = now, 1 + (camera.max_zoom - 1) * message.zoomLevel / 100

    def _hear_gimbal(self, message: Message, now: float) -> None:
        self.has_gimbal, turn = True, np.array(message.q)
        identity = message.get_srcComponent(), getattr(message, "gimbal_device_id", 0)
        self._gimbal_id = self._gimbal_id or identity  # of several gimbals, the first
        if identity != self._gimbal_id or not 0.9 < np.linalg.norm(turn) < 1.1:
            return
        yaw: str = self._camera.gimbal_yaw
        if yaw == "auto":
            north = message.flags & (YAW_FROM_NORTH | YAW_LOCK)
            yaw = "north" if north and not message.flags & YAW_FROM_HEADING else "heading"
        if yaw != self._gimbal_yaw:
            self._gimbal, self._gimbal_yaw = History(), yaw
        # A gimbal that speaks for itself has a clock of its own, so its arrival must serve.
        own_clock = sender_of(message) != self.autopilot
        time = self.clock.to_remote(now)[0] if own_clock else message.time_boot_ms / 1000
        if math.isfinite(time):
            self._gimbal.add_rotation(time, turn)

    def pose_at(self, local: float) -> Pose | Lack:
        """The pose at a moment on our own clock, or the reason why there is none."""
        with self._lock:
            if not self.autopilot:
                return Lack.TELEMETRY
            fresh = {
                name: value
                for name, (when, value) in self._noted.items()
                if local - when < FRESH_SECONDS[name]
            }
            time, doubt = self.clock.to_remote(local)
            position, attitude = self._position.at(time), self._attitude.at(time)
            gimbal, yaw = self._gimbal.at(time), self._gimbal_yaw
            if "fix" not in self._noted:
                return Lack.FIX
        if not position or not attitude or "fix" not in fresh:
            return Lack.FRESH_POSE
        if self.has_gimbal and not gimbal:
            return Lack.GIMBAL
        if not self._camera.follow_zoom:
            fresh = {name: value for name, value in fresh.items() if name not in ("hfov", "zoom")}
        elif "hfov" not in fresh and "zoom" not in fresh:
            return Lack.ZOOM

        body = rotation.matrix(attitude.value)
        heading, doubt = rotation.heading_of(body), math.hypot(doubt, DELAY_ERROR)
        camera, blur = body @ self._mount, _blur(attitude, doubt)
        if gimbal:
            level = rotation.matrix(rotation.quaternion(0, 0, heading * (yaw == "heading")))
            camera = (body if yaw == "body" else level) @ rotation.matrix(gimbal.value)
            blur = math.hypot(_blur(gimbal, doubt), blur * (yaw != "north"))
        latitude, _, altitude, above_home = position.value.tolist()
        heights = {
            HeightSource.HOME: above_home,
            HeightSource.TERRAIN: altitude - fresh.get("terrain", math.nan),
            HeightSource.RANGEFINDER: altitude - fresh.get("rangefinder", math.nan),
        }
        speed = float(np.linalg.norm(position.rate[:2] * metres_per_degree(latitude)))
        return Pose(
            wrapped(position.value[:2]),
            altitude,
            camera,
            heading,
            {source: height for source, height in heights.items() if math.isfinite(height)},
            self.home,
            fresh.get("hfov"),
            fresh.get("zoom", 1.0),
            fresh["fix"],
            math.hypot(speed * doubt, ACCELERATION * position.slack),
            blur,
        )


def _blur(turn: Reading, doubt: float) -> float:
    """Radians of error from the timing. A quaternion changes at half the angular rate."""
    return math.hypot(2 * np.linalg.norm(turn.rate) * doubt, ANGULAR_ACCELERATION * turn.slack)
