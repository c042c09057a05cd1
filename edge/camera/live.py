"""A live camera, read through its worker process and reopened when it fails."""

import json
import mmap
import os
import time

from edge.camera.devices import Device, without_password
from edge.camera.handle import Worker
from edge.camera.source import SLOTS, Capture
from edge.camera.worker import SLOT_BYTES, slot_view
from edge.errors import UserError
from edge.events import Events

OPENING_SECONDS = 15.0  # then the process is replaced, with all the attempts that hang in it
SLOW_OPENING_SECONDS = 5.0
FROZEN_SECONDS = 2.0
SPARE_AFTER_SECONDS = 1.0  # of silence: the next process loads while the freeze is made sure of
RESTART_SECONDS = 1.0  # at least, from one process's start to the next's
ANSWER_SECONDS = 0.05  # a frame that is already waiting is handed over well within this
REMEDY = "Check --source, and that nothing else holds the camera."


class LiveCamera:
    """One that stops is tried again. One that has never given a frame is waited for if there are
    `events` to tell of it, and is otherwise a mistake."""

    def __init__(self, device: Device, name: str, events: Events | None = None) -> None:
        self._device, self._name = device, without_password(name)
        self._events, self._waits = events or Events(), events is not None
        self._memory_fd = os.memfd_create("camera-frames")
        os.ftruncate(self._memory_fd, SLOTS * SLOT_BYTES)
        self._memory = mmap.mmap(self._memory_fd, SLOTS * SLOT_BYTES)
        self._spare: Worker | None = None
        self._worker: Worker | None = self._begin()
        self._retry_at = 0.0
        self._count = 0

    def _begin(self) -> Worker:
        worker, self._spare = self._spare or Worker(self._memory_fd), None
        worker.begin(self._device)
        return worker

    def newest(self, timeout: float) -> Capture | None:
        if self._worker is None:
            time.sleep(min(max(self._retry_at - time.monotonic(), 0), timeout))
            if time.monotonic() >= self._retry_at:
                self._worker = self._begin()
            return None
        worker = self._worker
        try:
            if worker.asked_at is None:
                worker.asked_at = time.monotonic()
                worker.connection.send_bytes(b"?")
            if worker.connection.poll(max(timeout, ANSWER_SECONDS)):
                return self._receive(worker)
            self._bear_silence(worker, time.monotonic() - worker.asked_at)
        except (EOFError, ConnectionError):
            self._replace(worker, "no frames" if worker.first_number is None else "lost")
        return None

    def _bear_silence(self, worker: Worker, seconds: float) -> None:
        if worker.first_number is not None:
            if seconds > FROZEN_SECONDS:
                self._replace(worker, "frozen")
            elif seconds > SPARE_AFTER_SECONDS and not self._spare:
                self._spare = Worker(self._memory_fd)
        elif seconds > OPENING_SECONDS or worker.mistake():
            self._replace(worker, f"no frame came for {OPENING_SECONDS:g} s")
        elif seconds > SLOW_OPENING_SECONDS and self._waits:
            self._complain(worker, "hangs on opening")

    def _receive(self, worker: Worker) -> Capture | None:
        if (answer := json.loads(worker.connection.recv_bytes())) is None:
            self._complain(worker, "will not open")
            return None
        slot, shape, number, captured = answer
        if worker.first_number is None:
            worker.first_number = self._count - number
            self._events.recover("camera", "giving frames")
        worker.asked_at, self._count = None, worker.first_number + number + 1
        worker.forget_log()
        if self._spare and captured - self._spare.started > OPENING_SECONDS:
            self._spare.stop()
            self._spare = None
        return Capture(slot_view(self._memory, slot, tuple(shape)), self._count - 1, captured)

    def _replace(self, worker: Worker, symptom: str) -> None:
        self._complain(worker, symptom)
        worker.stop()
        self._worker, self._retry_at = None, worker.started + RESTART_SECONDS

    def _complain(self, worker: Worker, symptom: str) -> None:
        cause = worker.complaint()
        if self._device.is_absent():
            symptom, cause = "not plugged in", f"there is no {self._device.address}"
        if not self._count and (worker.mistake() or not self._waits):
            raise UserError(f"Cannot read the camera {self._name}: {cause or symptom}. {REMEDY}")
        if "camera" not in self._events.faults:
            detail = f" ({cause})" if cause else ""
            advice = "" if self._count else f" {REMEDY}"
            self._events.report("camera", f"{symptom}. Waiting for {self._name}{detail}.{advice}")

    def close(self) -> None:
        for worker in filter(None, (self._worker, self._spare)):
            worker.stop()
        self._worker = self._spare = None
        os.close(self._memory_fd)
