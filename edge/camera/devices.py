"""How OpenCV is asked to open each kind of live camera."""

import os
import re
from typing import NamedTuple

import cv2

from edge.errors import UserError, suggest
from edge.profile import CameraSettings
from edge.tensorrt.libraries import is_jetson

# Without these, frames queue in the sink and a slow reader falls seconds behind.
SINK = "appsink drop=true max-buffers=1 sync=false"
FROM_JETSON_MEMORY = "nvvidconv ! video/x-raw,format=BGRx"
TO_BGR = "videoconvert ! video/x-raw,format=BGR"
SCHEMES = (
    *("rtsp", "rtsps", "rtp", "srtp", "udp", "udplite", "tcp", "tls", "sctp", "srt", "rist"),
    *("http", "https", "hls", "ftp", "sftp", "smb", "file", "unix", "zmq", "mmsh", "mmst"),
    *("rtmp", "rtmps", "rtmpe", "rtmpt", "rtmpte", "rtmpts"),
)
# Not a port that is listened on, which a second attempt would take over, nor Argus's one session.
ANSWERS_EACH_CALLER = re.compile(
    r"/dev/|(rtsps?|https?|tcp)://|(rtsp|souphttp|tcpclient|shm|v4l2)src\b", re.IGNORECASE
)


class Device(NamedTuple):
    address: str
    api: int
    properties: list[tuple[int, float]]

    def is_absent(self) -> bool:
        return self.address.startswith("/dev/") and not os.path.exists(self.address)

    def can_overlap(self) -> bool:
        """Whether a second attempt at opening leaves the first unharmed."""
        return bool(ANSWERS_EACH_CALLER.match(self.address))


def without_password(text: str) -> str:
    return re.sub(
        r"(://[^:/\s]*:)\S*@|((?:user-pw|password|pwd)=)[^\s&]+",
        lambda m: f"{m[1]}***@" if m[1] else f"{m[2]}***",
        text,
    )


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()))


def live_device(camera: CameraSettings) -> Device | None:
    """The device that the settings name, or None if their source is not a live one."""
    source = camera.source
    if numbered := re.fullmatch(r"(?:usb:)?(\d+)", source, re.IGNORECASE):
        source = f"/dev/video{numbered[1]}"
    if source.startswith("/dev/"):
        wishes = [
            # USB 2 has too little bandwidth for raw video at full size and rate.
            (cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little")),
            (cv2.CAP_PROP_FRAME_WIDTH, camera.width),
            (cv2.CAP_PROP_FRAME_HEIGHT, camera.height),
            (cv2.CAP_PROP_FPS, camera.fps),
        ]
        return Device(source, cv2.CAP_V4L2, wishes)
    if sensor := re.fullmatch(r"csi(?::(\d+))?", source, re.IGNORECASE):
        caps = f"width={camera.width},height={camera.height},framerate={round(camera.fps)}/1"
        return _pipeline(
            f"nvarguscamerasrc sensor-id={sensor[1] or 0} ! "
            f"video/x-raw(memory:NVMM),{caps},format=NV12 ! {FROM_JETSON_MEMORY}"
        )
    if re.match(r"rtsps?://", source, re.IGNORECASE) and has_gstreamer():
        quoted = source.replace("\\", "%5C").replace('"', "%22")
        stream = (
            f'rtspsrc location="{quoted}" latency={camera.latency_ms} drop-on-latency=true ! '
            "application/x-rtp,media=video"
        )
        decoder = (
            f"parsebin ! nvv4l2decoder ! {FROM_JETSON_MEMORY}"
            if is_jetson()
            else f"decodebin ! {TO_BGR}"
        )
        return _pipeline(f"{stream} ! {decoder}")
    if url := re.match(r"([a-z]+)://", source, re.IGNORECASE):
        # FFmpeg fails on a misspelt one without a word, and it would be waited for in vain.
        if url[1].lower() not in SCHEMES:
            raise UserError(f"Unknown kind of URL '{url[1]}'. {suggest(url[1], SCHEMES)}")
        return Device(source, cv2.CAP_FFMPEG, [])
    return _pipeline(source) if "!" in source else None


def _pipeline(text: str) -> Device:
    if not has_gstreamer():
        raise UserError(
            f"This source needs GStreamer, which the OpenCV in {os.path.dirname(cv2.__file__)} "
            "lacks. Run `pip uninstall opencv-python` and use the system's OpenCV, "
            "in a venv made with --system-site-packages."
        )
    elements = re.sub(r"!\s*appsink\b[^!]*$", "", text).strip()
    ends_in_bgr = re.search(r"format=(\(string\))?BGRx?\b[^!]*$", elements)
    return Device(
        " ! ".join([elements, *([] if ends_in_bgr else [TO_BGR]), SINK]), cv2.CAP_GSTREAMER, []
    )
