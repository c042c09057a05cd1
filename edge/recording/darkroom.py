"""Compressing frames and cutting out pictures, on a thread of its own."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.profile import RecordSettings
from edge.recording.messages import pack_image, picture_name
from edge.recording.topics import CAMERA, PICTURES, Entry
from edge.tracking.thumbnails import thumbnail

SLOTS = 4


class Order(NamedTuple):
    time: float
    frame: int
    whole: bool  # the frame itself is wanted
    run: int
    ids: Array  # the objects to picture, and their boxes
    xyxy: Array


class Darkroom:
    def __init__(
        self, settings: RecordSettings, deliver: Callable[[Sequence[Entry]], object]
    ) -> None:
        self._settings, self._deliver = settings, deliver
        self._orders: queue.SimpleQueue[tuple[Order, Frame] | None] = queue.SimpleQueue()
        self._free: list[Frame] = [np.empty(0, np.uint8)] * SLOTS
        self._deadline = math.inf
        self._thread = threading.Thread(target=self._work, name="darkroom", daemon=True)
        self._thread.start()

    def offer(self, order: Order, pixels: Frame) -> bool:
        """False if it is too busy. It never waits."""
        if not self._free:
            return False
        slot = self._free.pop()
        if slot.shape != pixels.shape:
            slot = np.empty(pixels.shape, np.uint8)
        np.copyto(slot, pixels)
        self._orders.put((order, slot))
        return True

    def close(self, seconds: float) -> None:
        """What is not begun by then is left undone."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._orders.put(None)
        self._thread.join(seconds)

    def _work(self) -> None:
        while (job := self._orders.get()) and time.monotonic() < self._deadline:
            order, pixels = job
            entries = [
                Entry(
                    PICTURES,
                    order.time,
                    pack_image(picture_name(order.run, each), thumbnail(pixels, box)),
                )
                for each, box in zip(order.ids.tolist(), order.xyxy, strict=True)
            ]
            if order.whole and (image := self._compressed(pixels)):
                entries.append(Entry(CAMERA, order.time, image, order.frame))
            self._deliver(entries)
            self._free.append(pixels)

    def _compressed(self, pixels: Frame) -> bytes | None:
        kind = self._settings.frames
        if kind == "png" and pixels.shape[2:] == (4,):  # the fourth channel is padding, not alpha
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR)
        options = [cv2.IMWRITE_JPEG_QUALITY, self._settings.quality] if kind == "jpeg" else []
        is_done, image = cv2.imencode(f".{kind}", pixels, options)
        return pack_image("camera", image.tobytes(), kind) if is_done else None
