"""The runtime's hold on one camera process."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing import Pipe

from edge.camera.devices import Device, without_password
from edge.camera.worker import send

REAP_SECONDS = 0.2
# TCP is OpenCV's own choice. Guessing the frame rate would add over a second to each opening.
FFMPEG_OPTIONS = "rtsp_flags;prefer_tcp|fpsprobesize;0"
MISTAKE = re.compile(r"ERROR +GST_PIPELINE \S+ (.*)")
TELLING = re.compile("error|fail|refused|unable|can't|larger", re.IGNORECASE)
PREAMBLE = re.compile(
    r"^(\[.*?\]\s*)+(global \S+ (\(\d+\) )?\w+ )?(OpenCV \| )?|^.* ERROR +\S+ \S+ "
)


class Worker:
    """It loads OpenCV at once, and leaves the camera alone until `begin`."""

    def __init__(self, memory_fd: int) -> None:
        self.connection, theirs = Pipe()
        self._log = os.fdopen(os.memfd_create("camera-log"), "w+b")
        shared = theirs.fileno(), memory_fd
        self._process = subprocess.Popen(
            [sys.executable, "-m", "edge.camera.worker", *map(str, shared)],
            pass_fds=shared,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is the runtime's to handle
            env={"OPENCV_FFMPEG_CAPTURE_OPTIONS": FFMPEG_OPTIONS}
            | os.environ
            | {
                "OPENCV_LOG_LEVEL": "WARNING",
                "OPENCV_FFMPEG_LOGLEVEL": "16",
                "OPENCV_FFMPEG_IS_THREAD_SAFE": "1",  # or a hung attempt holds up the next
                "GST_DEBUG": "1",
                "GST_DEBUG_NO_COLOR": "1",
            },
        )
        theirs.close()
        self.started = time.monotonic()
        self.asked_at: float | None = None
        self.first_number: int | None = None

    def begin(self, device: Device) -> None:
        with suppress(ConnectionError):  # the next read finds that it has died
            # Not as an argument, where others could read a password.
            send(self.connection, [*device, device.can_overlap()])

    def forget_log(self) -> None:
        """A noisy stream must not fill memory with its decoder's complaints."""
        self._log.seek(0)
        self._log.truncate()

    def _printed(self) -> str:
        printed = os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace")
        return without_password(printed)

    def mistake(self) -> str:
        """A complaint about the pipeline's text, which no wait will mend."""
        found = MISTAKE.search(self._printed())
        return found[1] if found else ""

    def complaint(self) -> str:
        """The most telling thing that it printed."""
        telling = next(filter(TELLING.search, self._printed().splitlines()), "")
        return self.mistake() or re.sub(r"^.* reported: ", "", PREAMBLE.sub("", telling)).strip(
            ". "
        )

    def stop(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # held in a driver; subprocess reaps it later
            self._process.wait(REAP_SECONDS)
        self.connection.close()
        self._log.close()
