"""Bilinear scaling that keeps two cores busy even where OpenCV's own threads are off.

Training libraries switch them off for the whole process, at a tenth of a frame's time.
"""

import ctypes
import os
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import cv2

from edge.arrays import Frame


class _Helper:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "resize")
        if sys.platform == "linux":
            self._id = self._thread.submit(threading.get_native_id).result()
            self._callers_core = ctypes.PyDLL(None).sched_getcpu

    def resize(self, source: Frame, target: Frame) -> Future[object]:
        # After a pause between frames, Linux would often wake it on the caller's own core.
        if sys.platform == "linux":
            with suppress(OSError):  # there may be no other
                os.sched_setaffinity(self._id, os.sched_getaffinity(0) - {self._callers_core()})
        return self._thread.submit(cv2.resize, source, target.shape[1::-1], target)


@cache
def _helper(process: int) -> _Helper:
    """One for each process, since a thread does not survive a fork."""
    return _Helper()


def resize_into(source: Frame, target: Frame) -> None:
    (height, width), rows = target.shape[:2], len(source)
    # When shrinking an even number of rows to another, no sample straddles the middle.
    if cv2.getNumThreads() > 1 or rows <= height or rows % 2 or height % 2:
        cv2.resize(source, (width, height), dst=target)
        return
    lower = _helper(os.getpid()).resize(source[rows // 2 :], target[height // 2 :])
    cv2.resize(source[: rows // 2], (width, height // 2), target[: height // 2])
    lower.result()
