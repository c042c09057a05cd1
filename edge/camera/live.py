"""A live camera, read through its worker process and reopened when it fails."""

import json
import mmap
import os
import re
import subprocess
import sys
import time
from multiprocessing import Pipe

from edge.camera.devices import Device, without_password
from edge.camera.source import SLOTS, Capture
from edge.camera.worker import SLOT_BYTES, send, slot_view
from edge.console import console
from edge.errors import UserError

OPENING_SECONDS = 15.0
FROZEN_SECONDS = 2.0
RETRY_SECONDS = 0.5
ANSWER_SECONDS = 0.05  # a frame that is already waiting is handed over well within this


class Worker:
    """One attempt at the camera."""

    def __init__(self, device: Device, memory_fd: int) -> None:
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
            env=os.environ
            | {
                "OPENCV_LOG_LEVEL": "WARNING",
                "OPENCV_FFMPEG_LOGLEVEL": "16",
                "GST_DEBUG": "1",
                "GST_DEBUG_NO_COLOR": "1",
            },
        )
        theirs.close()
        send(self.connection, device)  # not as an argument, where others could read a password
        self.asked_at: float | None = None
        self.first_number: int | None = None

    def forget_log(self) -> None:
        """A noisy stream must not fill memory with its decoder's complaints."""
        self._log.seek(0)
        self._log.truncate()

    def _printed(self) -> str:
        return os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace")

    def pipeline_fault(self) -> str:
        """GStreamer's complaint about the pipeline's text, which OpenCV would only wait out."""
        found = re.search(r"ERROR +GST_PIPELINE \S+ (.*)", self._printed())
        return found[1] if found else ""

    def stop(self) -> str:
        """End the process, and return the most telling thing that it printed."""
        self._process.kill()
        self._process.wait()
        self.connection.close()
        with self._log:
            if fault := self.pipeline_fault():
                return fault
            lines = self._printed().splitlines()
        telling = [
            line
            for line in lines
            if re.search("error|fail|refused|unable|can't|larger", line, re.IGNORECASE)
        ]
        return (
            re.sub(r"^(\[.*?\]\s*)+(global \S+ (\(\d+\) )?\w+ )?(OpenCV \| )?", "", telling[0])
            if telling
            else ""
        )


class LiveCamera:
    """A camera that has never given a frame is a mistake; one that stops is tried again."""

    def __init__(self, device: Device, name: str) -> None:
        self._device, self._name = device, without_password(name)
        self._memory_fd = os.memfd_create("camera-frames")
        os.ftruncate(self._memory_fd, SLOTS * SLOT_BYTES)
        self._memory = mmap.mmap(self._memory_fd, SLOTS * SLOT_BYTES)
        self._worker: Worker | None = Worker(device, self._memory_fd)
        self._retry_at = 0.0
        self._count = 0

    def newest(self, timeout: float) -> Capture | None:
        if self._worker is None:
            time.sleep(min(max(self._retry_at - time.monotonic(), 0), timeout))
            if time.monotonic() >= self._retry_at:
                self._worker = Worker(self._device, self._memory_fd)
            return None
        worker = self._worker
        try:
            if worker.asked_at is None:
                worker.asked_at = time.monotonic()
                worker.connection.send_bytes(b"?")
            if worker.connection.poll(max(timeout, ANSWER_SECONDS)):
                return self._receive(worker)
            patience = OPENING_SECONDS if worker.first_number is None else FROZEN_SECONDS
            if time.monotonic() - worker.asked_at > patience or worker.pipeline_fault():
                self._fail(worker, f"no frame came for {patience:g} s")
        except (EOFError, ConnectionError):
            self._fail(worker, "it gives no frames")
        return None

    def _receive(self, worker: Worker) -> Capture:
        slot, shape, number, captured = json.loads(worker.connection.recv_bytes())
        if worker.first_number is None:
            worker.first_number = self._count - number
        worker.asked_at, self._count = None, worker.first_number + number + 1
        worker.forget_log()
        return Capture(slot_view(self._memory, slot, tuple(shape)), self._count - 1, captured)

    def _fail(self, worker: Worker, symptom: str) -> None:
        cause = without_password(worker.stop()) or symptom
        self._worker, self._retry_at = None, time.monotonic() + RETRY_SECONDS
        if not self._count:
            raise UserError(
                f"Cannot read the camera {self._name}: {cause}. "
                "Check --source, and that nothing else holds the camera."
            )
        if worker.first_number is not None:
            console.print(f"Lost the camera ({cause}). Reopening it.", style="yellow")

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None
        os.close(self._memory_fd)
