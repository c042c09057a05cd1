"""Annotated video, received by GStreamer."""

import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge import video
from edge.detections import Detections
from edge.profile import VideoSettings
from edge.video import Annotator, Encoder, Stream
from tests.support.parts import ROOT, free_port, program, wait_until

FRAME = np.full((720, 1280, 4), 60, np.uint8)
FOUND = Detections(np.array([[400.0, 200, 800, 600]]), np.array([0.9]), np.array([0]))
SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.mark.parametrize("protocol", ["rtp", "rtsp"])
def test_the_boxes_arrive_in_the_picture(protocol, tmp_path, monkeypatch):
    monkeypatch.setattr(video, "RETRY_SECONDS", 0.2)
    port, launch = free_port(socket.SOCK_STREAM), program("gst-launch-1.0")
    save = "avdec_h264 ! videoconvert ! jpegenc ! multifilesink location=%03d.jpg"
    caps = "application/x-rtp,media=video,encoding-name=H264,clock-rate=90000"
    receive = [
        launch,
        "-q",
        *f"udpsrc address=127.0.0.1 port={port} ! {caps} ! rtph264depay ! {save}".split(),
    ]
    if protocol == "rtsp":
        if not Path(SYSTEM_PYTHON).exists() or subprocess.call(
            ["gst-inspect-1.0", "--exists", "rtspclientsink"]
        ):
            pytest.skip("needs gstreamer1.0-rtsp, and the system's Python with GstRtspServer")
        receive = [SYSTEM_PYTHON, ROOT / "tests/support/rtsp_recorder.py", str(port), save]
    with ExitStack() as stack:
        stack.callback(stack.enter_context(subprocess.Popen(receive, cwd=tmp_path)).kill)
        stream = Stream(VideoSettings(stream=f"{protocol}://127.0.0.1:{port}/sky"))
        encoder = stack.enter_context(closing(Encoder(stream)))
        annotator = stack.enter_context(closing(Annotator(encoder.show, ["car"], 640, 10)))
        wait_until(lambda: annotator.offer(FRAME, FOUND) or (tmp_path / "003.jpg").exists(), 60)
    picture = cv2.imread(str(tmp_path / "002.jpg"), cv2.IMREAD_GRAYSCALE)
    assert picture.shape == (360, 640)
    assert picture[300, 210:390].mean() > 120 > 80 > picture[200, 210:390].mean()


def test_a_stuck_encoder_does_not_hold_up_the_caller():
    shown, release = [], threading.Event()
    with closing(
        Annotator(lambda p: (shown.append(p), release.wait()), ["car"], 640, 1e6)
    ) as annotator:
        for _ in range(100):
            annotator.offer(FRAME, FOUND)
        assert len(wait_until(lambda: shown)) == 1
    release.set()
    assert (FRAME == 60).all()
