"""The thread that owns the drone's link. Detection hands it results and never waits for it."""

import math
import socket
import threading
import time
from contextlib import suppress

from edge.mavlink.onboard import Onboard
from edge.survey import Sight

TICK_SECONDS = 0.01
FLUSH_SECONDS, HURRIED_FLUSH_SECONDS = 2.0, 0.2
GOODBYE_SECONDS = 1.1  # the budget has room within a second


class Publisher:
    def __init__(self, onboard: Onboard) -> None:
        self.onboard = onboard
        self._flush_until = math.inf  # until it is told to stop
        self._failure: BaseException | None = None
        self._alarm, self._bell = socket.socketpair()
        for end in self._alarm, self._bell:
            end.setblocking(False)
        onboard.link.transport.alarm = self._alarm
        self._thread = threading.Thread(target=self._serve, name="mavlink", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def publish(self, sight: Sight | None) -> None:
        """Offer a frame's result, or None to say that the camera gave nothing."""
        if self._failure:
            raise RuntimeError("The MAVLink thread has failed") from self._failure
        self.onboard.health.note(sight, time.monotonic())
        if self.onboard.is_behind:
            with suppress(OSError):
                self._bell.send(b"!")

    def cpu_seconds(self) -> float | None:
        """Used by the link's thread, while it runs and where the system tells."""
        if not (self.is_alive and self._thread.ident and hasattr(time, "pthread_getcpuclockid")):
            return None
        return time.clock_gettime(time.pthread_getcpuclockid(self._thread.ident))

    def wind_down(self, flush_seconds: float = HURRIED_FLUSH_SECONDS) -> None:
        """Begin to stop, without waiting."""
        self._flush_until = min(self._flush_until, time.monotonic() + flush_seconds)

    def close(self) -> None:
        self.wind_down(FLUSH_SECONDS)
        self._thread.join(FLUSH_SECONDS + GOODBYE_SECONDS + 1)
        self.onboard.link.transport.alarm = None
        self._alarm.close()
        self._bell.close()

    def _tick(self) -> None:
        try:
            self._alarm.recv(4096)
        except BlockingIOError:
            self.onboard.tick(self.onboard.pause())
        else:
            self.onboard.tick(0)

    def _serve(self) -> None:
        onboard = self.onboard
        try:
            while math.isinf(self._flush_until):
                self._tick()
            # What the last frames found still goes out.
            onboard.pacer.expect_news()
            while onboard.pacer.has_news and time.monotonic() < self._flush_until:
                self._tick()
            deadline = time.monotonic() + GOODBYE_SECONDS
            for message in onboard.last_words():
                while not onboard.link.send(message) and time.monotonic() < deadline:
                    time.sleep(TICK_SECONDS)
        except BaseException as error:
            self._failure = error
