"""Answering the commands that ground stations send to a camera."""

import math
from collections.abc import Callable

from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink.framing import Message
from edge.mavlink.link import sender_of
from edge.mavlink.selection import Selection
from edge.survey import Sight
from edge.video import Stream

IMAGE_STATUS = mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
GEO_STATUS = mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS
DEFAULT_INTERVALS = {IMAGE_STATUS: 0.5, GEO_STATUS: 1.0}
SHORTEST_INTERVAL = 0.1
# Older stations have a command for each message.
LEGACY_REQUESTS = {
    mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION: mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION,
    mavlink.MAV_CMD_REQUEST_VIDEO_STREAM_INFORMATION: (
        mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION
    ),
    mavlink.MAV_CMD_REQUEST_VIDEO_STREAM_STATUS: mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS,
}
TRACKING_FLAGS = (
    mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT
    | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
    | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_GEO_STATUS
)


class CameraProtocol:
    def __init__(self, selection: Selection, stream: Stream | None, started: float) -> None:
        self._selection, self._stream, self._started = selection, stream, started
        self._intervals = dict(DEFAULT_INTERVALS)
        self._sent = dict.fromkeys(DEFAULT_INTERVALS, -math.inf)
        self._makers: dict[float, Callable[[Sight | None, float], Message]] = {
            mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION: self._information,
            IMAGE_STATUS: selection.image_status,
            GEO_STATUS: selection.geo_status,
        }
        if stream:
            self._makers[mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION] = self._stream_information
            self._makers[mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS] = self._stream_status

    def answer(
        self, message: Message, identity: tuple[int, int], sight: Sight | None, now: float
    ) -> list[Message]:
        if message.get_type() not in ("COMMAND_LONG", "COMMAND_INT"):
            return []
        system, component = identity
        if message.target_system not in (0, system):
            return []
        wanted = LEGACY_REQUESTS.get(message.command)
        if message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            wanted = message.param1
        # A refusal of a broadcast, such as "arm", could be taken for the autopilot's own answer.
        if message.target_component not in (
            (0, component) if wanted in self._makers else (component,)
        ):
            return []
        if wanted in self._makers:
            result, replies = mavlink.MAV_RESULT_ACCEPTED, [self._makers[wanted](sight, now)]
        else:
            result, replies = self._obey(message, sight), []
        ack = mavlink.MAVLink_command_ack_message(
            message.command, result, 0, 0, *sender_of(message)
        )
        return [ack, *replies]

    def _obey(self, message: Message, sight: Sight | None) -> int:
        command, selection = message.command, self._selection
        values = message.param1, message.param2, message.param3, message.param4
        if command == mavlink.MAV_CMD_CAMERA_TRACK_POINT:
            found = selection.choose_point(sight, *values[:3])
        elif command == mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE:
            found = selection.choose_rectangle(sight, *values)
        elif command == mavlink.MAV_CMD_CAMERA_STOP_TRACKING:
            selection.clear()
            return int(mavlink.MAV_RESULT_ACCEPTED)
        elif command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL and values[0] in self._intervals:
            seconds = values[1] / 1e6 or DEFAULT_INTERVALS[int(values[0])]
            interval = max(seconds, SHORTEST_INTERVAL) if seconds > 0 else math.inf
            self._intervals[int(values[0])] = interval
            return int(mavlink.MAV_RESULT_ACCEPTED)
        else:
            return int(mavlink.MAV_RESULT_UNSUPPORTED)
        # Some stations switch the status off with one object, and never on with the next.
        if found and math.isinf(self._intervals[IMAGE_STATUS]):
            self._intervals[IMAGE_STATUS] = DEFAULT_INTERVALS[IMAGE_STATUS]
        return int(mavlink.MAV_RESULT_ACCEPTED if found else mavlink.MAV_RESULT_FAILED)

    def due(self, sight: Sight | None, now: float) -> list[Message]:
        """The status of the chosen object, while there is one."""
        if not self._selection.object_id:
            return []
        ids = [each for each, gap in self._intervals.items() if now - self._sent[each] > gap]
        self._sent |= dict.fromkeys(ids, now)
        return [self._makers[each](sight, now) for each in ids]

    def _information(self, sight: Sight | None, now: float) -> Message:
        vendor, model = (list(name.ljust(32, b"\0")) for name in (b"Skyspot", b"Detector"))
        height, width = sight.shape if sight else (0, 0)
        flags = TRACKING_FLAGS | mavlink.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM * bool(self._stream)
        boot_ms, unknown = int((now - self._started) * 1000) & 0xFFFFFFFF, [math.nan] * 3
        return mavlink.MAVLink_camera_information_message(
            boot_ms, vendor, model, 0, *unknown, width, height, 0, flags, 0, b""
        )

    def _stream_facts(self, sight: Sight | None) -> tuple[float, ...]:
        assert self._stream
        settings, size = self._stream.settings, self._stream.size(sight.shape) if sight else (0, 0)
        running = mavlink.VIDEO_STREAM_STATUS_FLAGS_RUNNING
        return running, settings.stream_fps, *size, settings.kbps * 1000, 0, 0

    def _stream_information(self, sight: Sight | None, _: float) -> Message:
        assert self._stream
        rtsp = self._stream.is_rtsp
        kind = mavlink.VIDEO_STREAM_TYPE_RTSP if rtsp else mavlink.VIDEO_STREAM_TYPE_RTPUDP
        return mavlink.MAVLink_video_stream_information_message(
            1, 1, kind, *self._stream_facts(sight), b"Skyspot", self._stream.address.encode()
        )

    def _stream_status(self, sight: Sight | None, _: float) -> Message:
        return mavlink.MAVLink_video_stream_status_message(1, *self._stream_facts(sight))
