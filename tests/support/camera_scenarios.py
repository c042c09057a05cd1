"""Scenarios that test_camera.py runs on the system's Python. Each prints one JSON value."""

import json
import os
import signal
import sys
import time
from contextlib import closing

import numpy as np

from edge import Detector
from edge.camera import live
from edge.camera.open import open_source
from edge.errors import UserError
from edge.profile import CameraSettings
from tests.support.rtsp_camera import serve

TEST_SOURCE = "videotestsrc is-live=true ! video/x-raw,width=320,height=240"


def camera(source):
    return closing(open_source(CameraSettings(source=source)))


def next_frame(source):
    while (capture := source.newest(0.1)) is None:
        pass
    return capture


def slow_reader(pipeline):
    numbers, held_still = [], True
    with camera(pipeline) as source:
        for _ in range(4):
            capture = next_frame(source)
            before = capture.frame.copy()
            time.sleep(0.4)
            held_still &= bool(np.array_equal(before, capture.frame) and before.any())
            numbers.append(capture.number)
    return {"shape": before.shape, "numbers": numbers, "held_still": held_still}


def rtsp(model):
    server = serve(0, 320, 240)
    with (
        camera(f"rtsp://127.0.0.1:{server.get_bound_port()}/live") as source,
        Detector(model) as detector,
    ):
        results = [detector((capture := next_frame(source)).frame) for _ in range(5)]
    return {
        "frames": len(results),
        "shape": capture.frame.shape,
        "precision": detector.backend.precision,
        "numpy": np.__version__[0],
    }


def freeze():
    with camera(TEST_SOURCE) as source:
        first, frozen = next_frame(source).number, source._worker._process.pid
        os.kill(frozen, signal.SIGSTOP)
        second = next_frame(source).number
        return {
            "new_process": source._worker._process.pid != frozen,
            "numbers_rise": second > first,
        }


def resize():
    """Within one stream, as a gimbal does when it switches sensors."""
    first = TEST_SOURCE.replace("is-live=true", "is-live=true num-buffers=15")
    second = TEST_SOURCE.replace("320", "640")
    with camera(f"{first} ! both. {second} ! both. concat name=both") as source:
        before, worker = next_frame(source).frame.shape, source._worker
        while (frame := next_frame(source).frame).shape == before:
            pass
        whole = np.array_equal(frame[:100], next_frame(source).frame[:100]) and frame[0, -1].any()
        return {
            "widths": [before[1], frame.shape[1]],
            "sound": bool(whole and worker is source._worker),
        }


def failure(pipeline):
    if pipeline.startswith("appsrc"):
        live.OPENING_SECONDS = 2
    try:
        with camera(pipeline) as source:
            next_frame(source)
    except UserError as error:
        return str(error)


def hold():
    with camera(TEST_SOURCE) as source:
        next_frame(source)
        print(source._worker._process.pid, flush=True)
        time.sleep(60)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
    os._exit(0)  # GLib's threads do not end cleanly
