"""Annotated video. It is drawn and encoded beside the flight loop, which never waits for it."""

import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import cv2
import numpy as np

from edge.arrays import Frame
from edge.camera.devices import without_password
from edge.console import console
from edge.detections import Detections
from edge.drawing import draw_detections
from edge.errors import UserError
from edge.profile import VideoSettings

RETRY_SECONDS = 3.0
MAX_ADDRESS_BYTES = 159  # in VIDEO_STREAM_INFORMATION
LAUNCH, INSPECT = "gst-launch-1.0", "gst-inspect-1.0"
PACKAGES = {
    "rawvideoparse": "gstreamer1.0-plugins-base",
    "x264enc": "gstreamer1.0-plugins-ugly",
    "rtph264pay": "gstreamer1.0-plugins-good",
    "rtspclientsink": "gstreamer1.0-rtsp",
}


def picture_size(shape: tuple[int, ...], width: int) -> tuple[int, int]:
    """No wider than the frame, and in the steps that encoders need."""
    width = max(min(width, shape[1]) // 8 * 8, 16)
    return width, max(round(shape[0] * width / shape[1] / 2) * 2, 16)


class Annotator:
    """Draws on a small copy of some frames, and drops those that come while it is busy."""

    def __init__(
        self, show: Callable[[Frame], None], names: Sequence[str], width: int, fps: float
    ) -> None:
        self._show, self._names, self._width, self._period = show, names, width, 1 / fps
        self._picture: Frame | None = None
        self._found = Detections.empty()
        self._due = 0.0
        self._busy, self._closed = threading.Event(), False
        threading.Thread(target=self._work, name="video", daemon=True).start()

    def offer(self, frame: Frame, found: Detections) -> None:
        if self._busy.is_set() or (now := time.monotonic()) < self._due:
            return
        self._due = max(self._due + self._period, now)
        # The first frame sets the size, which an encoder cannot change.
        if self._picture is None:
            size = picture_size(frame.shape, self._width)
            self._picture = np.empty((*size[::-1], frame.shape[2]), np.uint8)
        size = self._picture.shape[1], self._picture.shape[0]
        self._picture = cv2.resize(frame, size, self._picture)
        self._found = replace(
            found, xyxy=found.xyxy * np.tile(np.divide(size, frame.shape[1::-1]), 2)
        )
        self._busy.set()

    def _work(self) -> None:
        while self._busy.wait() and not self._closed:
            assert self._picture is not None
            picture = np.ascontiguousarray(self._picture[..., :3])
            draw_detections(picture, self._found, self._names)
            self._show(picture)
            if not self._closed:
                self._busy.clear()

    def close(self) -> None:
        self._closed = True
        self._busy.set()


class Stream:
    """Where the video goes: as RTP to a ground station, or to an RTSP server."""

    def __init__(self, settings: VideoSettings) -> None:
        self.settings = settings
        try:
            url = urlsplit(settings.stream)
            self.is_rtsp = url.scheme == "rtsp"
            if not url.hostname or not (self.is_rtsp or (url.scheme == "rtp" and url.port)):
                raise ValueError
        except ValueError:
            raise UserError(
                f"'{without_password(settings.stream)}' is not a video address. "
                "Use rtp://HOST:PORT, or rtsp://HOST:PORT/PATH for an RTSP server."
            ) from None
        if self.is_rtsp:
            # This is told to every listener, so it holds no password.
            self.address = url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl()
            self.sink = ["rtspclientsink", "protocols=tcp", f"location={url.geturl()}"]
        else:
            self.address = str(url.port)
            self.sink = ["rtph264pay", "config-interval=-1", "pt=96", "!", "udpsink", "sync=false"]
            self.sink += [f"host={url.hostname}", f"port={url.port}"]
        if len(self.address.encode()) > MAX_ADDRESS_BYTES:
            raise UserError(
                f"MAVLink carries video addresses of {MAX_ADDRESS_BYTES} bytes at most."
            )

    def size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return picture_size(shape, self.settings.stream_width)


class Encoder:
    """H.264 by GStreamer in a process of its own, which is started again if it ends."""

    def __init__(self, stream: Stream) -> None:
        if not shutil.which(LAUNCH):
            raise UserError("Video needs GStreamer's tools. Run: apt install gstreamer1.0-tools")
        for element in "rawvideoparse", "x264enc", stream.sink[0]:
            if subprocess.run([INSPECT, "--exists", element], capture_output=True).returncode:
                raise UserError(f"Video needs {element}. Run: apt install {PACKAGES[element]}")
        self._stream = stream
        self._process: subprocess.Popen[bytes] | None = None
        self._retry_at = 0.0
        self._has_warned = False

    def _start(self, width: int, height: int) -> "subprocess.Popen[bytes]":
        fps, kbps = self._stream.settings.stream_fps, self._stream.settings.kbps
        # Software, since an Orin Nano has no encoder; one thread, and behind all else.
        pipeline = (
            f"fdsrc blocksize={width * height * 3} ! rawvideoparse format=bgr width={width} "
            f"height={height} framerate={fps}/1 ! videoconvert ! video/x-raw,format=I420 ! x264enc "
            f"tune=zerolatency speed-preset=ultrafast threads=1 bitrate={kbps} key-int-max={fps} !"
        )
        return subprocess.Popen(
            ["nice", "-n", "10", LAUNCH, "-q", *pipeline.split(), *self._stream.sink],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def show(self, picture: Frame) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            process = self._process = self._process or self._start(*picture.shape[1::-1])
            assert process.stdin
            process.stdin.write(picture.data)
            process.stdin.flush()
        except (OSError, ValueError):
            self._stop()
            self._retry_at = max(self._retry_at, time.monotonic() + RETRY_SECONDS)
            if not self._has_warned:
                self._has_warned = True
                address = without_password(self._stream.settings.stream)
                console.print(f"Cannot send video to {address}. Trying again.", style="yellow")

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()

    def close(self) -> None:
        self._retry_at, self._has_warned = float("inf"), True
        self._stop()
