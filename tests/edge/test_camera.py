import json
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from edge.camera import devices
from edge.camera.open import open_source
from edge.camera.source import Ring
from edge.profile import CameraSettings
from tests.support.data import write_video
from tests.support.parts import ROOT, cpu_precision, part, wait_until


def test_a_held_frame_is_not_overwritten_and_the_next_is_the_newest():
    slots, written = np.zeros((3, 1), int), []

    def read(slot):
        if len(written) == 200:
            return None
        time.sleep(0.001)
        slots[slot] = len(written)
        written.append(slot)
        return slots[slot]

    with closing(Ring(read)) as ring:
        first = ring.newest(30)
        ring._thread.join()
        assert first.frame[0] == first.number
        assert ring.newest(1).frame[0] == 199
        with pytest.raises(EOFError):
            ring.newest(1)


def test_a_video_plays_once_and_no_faster_than_its_rate(tmp_path):
    video = write_video(
        tmp_path / "clip!.avi",
        [np.full((48, 64, 3), 20 * index, np.uint8) for index in range(10)],
        20,
    )
    captures, began = [], time.monotonic()
    with closing(open_source(CameraSettings(source=str(video)))) as source, pytest.raises(EOFError):  # noqa: PT012
        while capture := source.newest(30):
            assert abs(int(capture.frame[0, 0, 0]) - 20 * capture.number) < 4
            captures.append(capture)
    assert captures[-1].number == 9
    assert all(each.time - began >= each.number / 20 for each in captures)


def test_each_kind_of_camera_gets_a_sink_that_drops_old_frames(monkeypatch):
    monkeypatch.setattr(devices, "has_gstreamer", lambda: True)

    def address(source):
        return devices.live_device(CameraSettings(source=source, width=1280)).address

    assert address("usb:2") == address("2") == "/dev/video2"
    assert "sensor-id=1 ! video/x-raw(memory:NVMM),width=1280" in address("CSI:1")
    for source in "csi", "rtsp://127.0.0.1/a", "videotestsrc ! appsink max-buffers=99":
        assert address(source).endswith(devices.SINK)
        assert address(source).count("appsink") == 1


def test_passwords_stay_out_of_messages():
    assert (
        devices.without_password("rtsp://pilot:se@cret@cam/live user-pw=abc")
        == "rtsp://pilot:***@cam/live user-pw=***"
    )


def with_gstreamer(*arguments):
    """Run a scenario on the system's Python, whose OpenCV has GStreamer, as a Jetson's does."""
    command = [
        part("system") / "bin/python",
        "-m",
        "tests.support.camera_scenarios",
        *map(str, arguments),
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("caps", "channels"), [("video/x-raw,format=BGRx", 4), ("video/x-raw,format=NV12", 3)]
)
def test_a_slow_reader_of_a_pipeline_gets_new_frames_that_hold_still(caps, channels):
    seen = with_gstreamer(
        "slow_reader",
        f"videotestsrc is-live=true pattern=ball ! {caps},width=320,height=240,framerate=30/1",
    )
    assert seen["shape"] == [240, 320, channels]
    assert seen["held_still"]
    assert min(np.diff(seen["numbers"])) > 1


def test_an_rtsp_stream_feeds_the_detector(small_model):
    assert with_gstreamer("rtsp", small_model) == {
        "frames": 5,
        "shape": [240, 320, 3],
        "precision": cpu_precision(),
        "numpy": "1",
    }


def test_a_stream_that_changes_size_goes_on_in_the_same_process():
    assert with_gstreamer("resize") == {"widths": [320, 640], "sound": True}


def test_a_frozen_camera_is_reopened():
    assert with_gstreamer("freeze") == {"new_process": True, "numbers_rise": True}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("nosuchsrc ! videoconvert", 'no element "nosuchsrc"'),
        ("appsrc is-live=true ! queue", "no frame came"),
    ],
)
def test_a_wrong_or_hanging_pipeline_gets_one_message(source, cause):
    assert cause in with_gstreamer("failure", source)


def test_the_camera_process_dies_with_the_runtime():
    import psutil

    command = [part("system") / "bin/python", "-m", "tests.support.camera_scenarios", "hold"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as runtime:
        worker = psutil.Process(int(runtime.stdout.readline()))
        runtime.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
