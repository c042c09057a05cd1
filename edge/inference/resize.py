"""Bilinear scaling that keeps two cores busy even where OpenCV's own threads are off.

Training libraries switch them off for the whole process, at a tenth of a frame's time.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2

from edge.arrays import Frame


@cache
def _helper(process: int) -> ThreadPoolExecutor:
    """One for each process, since a thread does not survive a fork."""
    return ThreadPoolExecutor(1, "resize")


def resize_into(source: Frame, target: Frame) -> None:
    (height, width), rows = target.shape[:2], len(source)
    # When shrinking an even number of rows to another, no sample straddles the middle.
    if cv2.getNumThreads() > 1 or rows <= height or rows % 2 or height % 2:
        cv2.resize(source, (width, height), dst=target)
        return
    size = width, height // 2
    lower = _helper(os.getpid()).submit(
        cv2.resize, source[rows // 2 :], size, target[height // 2 :]
    )
    cv2.resize(source[: rows // 2], size, target[: height // 2])
    lower.result()
