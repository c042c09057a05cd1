"""The thread that owns the drone's link. Detection hands it results and never waits for it."""

import threading
import time

from edge.mavlink.onboard import Onboard
from edge.survey import Sight

TICK_SECONDS = 0.01
FLUSH_SECONDS, GOODBYE_SECONDS = 2.0, 1.1


class Publisher:
    def __init__(self, onboard: Onboard) -> None:
        self.onboard = onboard
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="mavlink", daemon=True)
        self._thread.start()

    def publish(self, sight: Sight | None) -> None:
        """Offer a frame's result, or None to say that the camera gave nothing."""
        if self._failure:
            raise RuntimeError("The MAVLink thread has failed") from self._failure
        self.onboard.health.note(sight, time.monotonic())

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(FLUSH_SECONDS + GOODBYE_SECONDS + 1)

    def _serve(self) -> None:
        onboard = self.onboard
        try:
            while not self._stopping.is_set():
                onboard.tick(TICK_SECONDS)
            # What the last frames found still goes out.
            deadline, onboard.has_news = time.monotonic() + FLUSH_SECONDS, True
            while onboard.has_news and time.monotonic() < deadline:
                onboard.tick(TICK_SECONDS)
            deadline = time.monotonic() + GOODBYE_SECONDS
            while not onboard.say_goodbye() and time.monotonic() < deadline:
                time.sleep(TICK_SECONDS)
        except BaseException as error:
            self._failure = error
