"""`skyspot`, with a fault for as long as a file of its name is in the folder $FAULTS."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from edge import Detections, Detector
from edge.cli import main
from edge.inference.cpu import Request

FAULTS = Path(os.environ["FAULTS"])
CORNERS = np.indices((36, 25)).reshape(2, -1).T / (36, 25)  # of 900 objects
infer, detect, true_time = Request.run, Detector.__call__, time.time


def hang():
    """In native code, which no signal interrupts, as on a GPU that has locked up."""
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)


def faulty_infer(self):
    faults = os.listdir(FAULTS)
    if "hang" in faults:
        (FAULTS / "hanging").touch()
        hang()
    if "fail" in faults:
        raise RuntimeError("the device has gone")
    if "throttle" in faults:
        time.sleep(float((FAULTS / "throttle").read_text() or 0))
    return infer(self)


def crowded_detect(self, frame):
    found = detect(self, frame)
    if not (FAULTS / "crowd").exists():
        return found
    boxes = np.hstack([CORNERS, CORNERS + 0.02]) * np.tile(frame.shape[1::-1], 2)
    return Detections(boxes.astype(np.float32), np.full(900, 0.9, np.float32), np.arange(900) % 4)


def jumping_time():
    """The machine's own clock is not a test's to set."""
    try:
        return true_time() + float(os.readlink(FAULTS / "clock"))
    except FileNotFoundError:
        return true_time()


time.time, time.time_ns = jumping_time, lambda: int(jumping_time() * 1e9)
if (FAULTS / "slow start").exists():
    Detector.__init__ = lambda *_, **__: ((FAULTS / "hanging").touch(), hang())
Request.run, Detector.__call__ = faulty_infer, crowded_detect
main()
