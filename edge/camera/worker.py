"""The process that holds a live camera. OpenCV can hang for good, and a process can be killed.

It answers each request on its socket with the slot of shared memory that holds the newest frame.
That slot stays untouched until the next request. Each failure to open the camera is told as null.
"""

import ctypes
import json
import mmap
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from edge.arrays import Frame
from edge.camera.opening import open_camera
from edge.camera.source import SLOTS, Ring

SLOT_BYTES = 8192 * 4608 * 4  # only the pages that a frame touches take memory
PR_SET_PDEATHSIG = 1


def slot_view(memory: mmap.mmap, slot: int, shape: tuple[int, ...]) -> Frame:
    return np.ndarray(shape, np.uint8, memory, slot * SLOT_BYTES)


def send(connection: Connection, message: Any) -> None:
    connection.send_bytes(json.dumps(message).encode())


def serve(connection: Connection, memory: mmap.mmap) -> None:
    address, api, properties, can_overlap = json.loads(connection.recv_bytes())
    camera = open_camera(address, api, properties, can_overlap, lambda: send(connection, None))
    shape: tuple[int, ...] = ()

    def read(slot: int) -> Frame | None:
        nonlocal shape
        target = slot_view(memory, slot, shape) if shape else None
        # Opening has grabbed the first frame.
        received, frame = camera.read(target) if shape else camera.retrieve()
        if not received:
            return None
        if frame.size > SLOT_BYTES:
            sys.stderr.write(f"Frames of {frame.shape[1]}×{frame.shape[0]} are larger than 8K\n")
            return None
        if frame is not target:  # the first frame, or a new size
            shape = frame.shape
            slot_view(memory, slot, shape)[:] = frame
        return frame

    ring = Ring(read)
    while True:
        connection.recv_bytes()
        while (capture := ring.newest(1.0)) is None:
            pass
        send(connection, [ring.held_slot, capture.frame.shape, capture.number, capture.time])


def main() -> None:
    # If the runtime is killed while OpenCV hangs, the camera must still be let go.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    socket_fd, memory_fd = map(int, sys.argv[1:])
    try:
        serve(Connection(socket_fd), mmap.mmap(memory_fd, SLOTS * SLOT_BYTES))
    except (EOFError, ConnectionError):
        os._exit(0)  # without waiting for a capture thread that may be stuck


if __name__ == "__main__":
    main()
