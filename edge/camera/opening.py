"""Opening a camera that may be absent or may hang. This runs in the camera's own process."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

import cv2

RETRY_SECONDS = 0.5
OVERLAP_SECONDS = 1.25
POLL_SECONDS = 0.02


def open_camera(
    address: str,
    api: int,
    properties: list[tuple[int, float]],
    can_overlap: bool,
    on_failure: Callable[[], None],
) -> cv2.VideoCapture:
    """Try until a frame is grabbed.

    A slow camera and a hung one look alike. So where a camera allows it, an attempt that has not
    ended is left to go on, and fresh ones race it.
    """
    outcomes: SimpleQueue[cv2.VideoCapture | None] = SimpleQueue()
    winner = threading.Lock()

    def attempt() -> None:
        camera = cv2.VideoCapture(address, api)
        for name, value in properties:
            camera.set(name, value)
        if camera.grab() and winner.acquire(blocking=False):
            outcomes.put(camera)
        else:
            camera.release()
            outcomes.put(None)

    due = time.monotonic()
    while True:
        if time.monotonic() >= due:
            threading.Thread(target=attempt, daemon=True).start()
            due = time.monotonic() + (OVERLAP_SECONDS if can_overlap else float("inf"))
        if outcomes.empty():
            time.sleep(POLL_SECONDS)
        elif (camera := outcomes.get()) is not None:
            return camera
        else:
            due = min(due, time.monotonic() + RETRY_SECONDS)
            on_failure()
