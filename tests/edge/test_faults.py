"""Faults in flight, done to a real `skyspot run` with real GStreamer, RTSP, ptys and sockets."""

import signal
import socket
import time
from contextlib import ExitStack, closing

import pytest

from edge.bench.neighbour import make_room
from tests.support.parts import free_port, wait_until
from tests.support.service import TEST_CAMERA, RtspCamera, Service
from tests.support.vehicle import SerialCable, TcpCable, Vehicle

RESUME_SECONDS = 3
IDLE_SHARE = 0.3  # of a core; a loop that spins takes all that it can get


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def vehicle(stack, tmp_path):
    vehicle = stack.enter_context(closing(Vehicle(SerialCable(tmp_path / "tty"))))
    vehicle.cable.plug()
    vehicle.boot()
    return vehicle


@pytest.fixture
def camera(stack):
    return stack.enter_context(closing(RtspCamera()))


@pytest.fixture
def start(stack, tmp_path, small_model, vehicle):
    def start(*flags, source=TEST_CAMERA, link=vehicle.cable.url, profile="", environment=()):
        (tmp_path / "flight.yaml").write_text(profile)
        arguments = tmp_path / "flight.yaml", "--model", small_model, "--hfov", 60, *flags
        arguments += "--source", source, "--mavlink", link
        return stack.enter_context(Service(tmp_path, arguments, environment))

    return start


def told(vehicle, words):
    return wait_until(lambda: vehicle.shows(words))


def test_a_camera_that_is_late_freezes_is_unplugged_and_changes_size(start, vehicle, camera):
    service = start(source=camera.url)
    told(vehicle, "camera: will not open")
    assert "READY=1" in service.notifications()
    assert service.status().state == "no frames"
    assert service.cpu_share() < IDLE_SHARE
    assert "WATCHDOG=1" in service.notifications()
    camera.plug()
    service.until(lambda status: status.frames)  # the model is compiled on its first frame

    camera.process.send_signal(signal.SIGSTOP)
    told(vehicle, "camera: frozen")
    camera.process.send_signal(signal.SIGCONT)
    assert service.seconds_until_frames() < RESUME_SECONDS
    told(vehicle, "camera: giving frames")

    camera.close()
    service.until(lambda status: "camera" in status.faults)
    wait_until(lambda: vehicle.drone.describe(time.monotonic()) == "blind: no frames")
    camera.plug(400, 224)
    assert service.seconds_until_frames() < RESUME_SECONDS
    assert service.status().frame_size == [400, 224]
    told(vehicle, "picture: now 400x224")
    assert service.ends_cleanly_on_sigterm()
    assert "secret" not in service.log.read_text()
    wait_until(lambda: vehicle.drone.status.state == "stopped")


def test_a_camera_that_hangs_on_opening(start, vehicle, camera, stack):
    with socket.create_server(("127.0.0.1", camera.port)) as mute:
        service = start(source=camera.url)
        told(vehicle, "camera: hangs on opening")
        mute.setblocking(False)
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while True:  # those that have called are never answered, nor let go
                stack.enter_context(mute.accept()[0])
    camera.plug()
    began = time.monotonic()
    service.until(lambda status: "camera" not in status.faults)
    assert time.monotonic() - began < RESUME_SECONDS
    service.seconds_until_frames()


def test_a_usb_camera_and_a_serial_port_that_are_missing_at_boot(start, vehicle):
    vehicle.unplug()
    service = start(source="/dev/video99")
    status = service.until(lambda status: {"camera", "link"} <= status.faults.keys())
    assert "there is no /dev/video99" in status.faults["camera"]
    assert status.armed is None
    assert service.cpu_share() < IDLE_SHARE
    vehicle.cable.plug()
    told(vehicle, "camera: not plugged in")
    assert service.ends_cleanly_on_sigterm()


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("nosuchsrc ! videoconvert", (), 'no element "nosuchsrc"'),
        ("rtps://127.0.0.1:{port}/live", (), "Did you mean 'rtsps'"),
        ("rtsp://127.0.0.1:{port}/live", ("--duration", 3), "The camera gave no frame"),
    ],
)
def test_a_source_that_never_works_is_a_mistake(start, source, flags, cause):
    service = start(*flags, source=source.format(port=free_port(socket.SOCK_STREAM)))
    assert service.process.wait(60) == 2
    assert cause in service.log.read_text().splitlines()[-1]


def test_a_serial_port_that_stalls_and_vanishes_and_an_autopilot_that_reboots(start, vehicle):
    vehicle.is_on = False
    service = start()
    told(vehicle, "autopilot: not heard")
    assert service.status().frames
    vehicle.is_armed = vehicle.has_ground = True
    vehicle.boot()
    status = service.until(lambda status: status.autopilot_answers and not status.no_positions)
    assert (status.armed, status.autopilot, status.ground_heard) == (True, "ardupilot", True)

    vehicle.cable.stall(True)
    service.until(lambda status: "stalled" in status.faults.get("link", ""))
    service.seconds_until_frames(3)
    vehicle.cable.stall(False)
    told(vehicle, "link: working again")

    vehicle.unplug()
    status = service.until(lambda status: status.armed is None)
    assert ("lost" in status.faults["link"], status.state) == (True, "detecting")
    service.until(lambda status: status.no_positions)
    vehicle.is_armed = False
    vehicle.boot()
    vehicle.cable.plug()
    service.until(lambda status: status.armed is False and not status.no_positions, 10)

    vehicle.cable.stall(True)
    assert service.ends_cleanly_on_sigterm()


def test_a_tcp_peer_that_is_late_and_closes(start, stack):
    vehicle = stack.enter_context(closing(Vehicle(TcpCable())))
    vehicle.boot()
    slow_camera = TEST_CAMERA.replace("10/1", "2/1")  # so that inference hides no spinning
    service = start(source=slow_camera, link=vehicle.cable.url, environment={"NOTIFY_SOCKET": ""})
    service.until(lambda status: status.frames and "link" in status.faults)
    vehicle.cable.plug()
    told(vehicle, "link: working again")
    vehicle.unplug()
    before = service.until(lambda status: "link" in status.faults).frames
    assert service.cpu_share() < IDLE_SHARE
    assert service.status().frames > before
    vehicle.cable.plug()
    service.until(lambda status: status.autopilot and "link" not in status.faults)
    vehicle.unplug()
    assert service.ends_cleanly_on_sigterm()


def test_inference_that_hangs_is_told_and_ends_the_process(start, vehicle):
    service = start(profile="timing:\n  hang_s: 3\n")
    service.seconds_until_frames(3)
    assert "WATCHDOG=1" in service.notifications()
    (service.faults / "hang").touch()
    assert service.until(lambda status: status.state == "stalled").armed is False
    service.notifications()
    assert service.process.wait(30) == 1
    assert "WATCHDOG=1" not in service.notifications()
    told(vehicle, "detector: hung for")
    assert vehicle.drone.status.state == "stalled"


def test_inference_that_fails_on_its_first_frame_is_told_and_ends_the_process(
    start, vehicle, tmp_path
):
    (tmp_path / "faults").mkdir()
    (tmp_path / "faults/fail").touch()
    service = start()
    assert service.process.wait(60) == 1
    told(vehicle, "detector: failed")
    assert "the device has gone" in service.log.read_text()


@pytest.mark.parametrize("fault", ["hang", "slow start"])
def test_sigterm_while_stuck_in_native_code(start, tmp_path, fault):
    (tmp_path / "faults").mkdir()
    (tmp_path / "faults" / fault).touch()
    service = start("--record", tmp_path / "flights")
    wait_until((service.faults / "hanging").exists, 60)
    assert service.ends_cleanly_on_sigterm()


def test_sigterm_while_the_camera_hangs_on_opening(start, camera):
    with socket.create_server(("127.0.0.1", camera.port)) as mute:
        service = start(source=camera.url)
        service.status()
        with mute.accept()[0]:
            assert service.ends_cleanly_on_sigterm()


def test_900_objects_on_a_throttled_board(start, vehicle):
    service = start("--tta", "flip", "--deadline-ms", 500)
    views = service.until(lambda status: status.frames).views
    (service.faults / "throttle").write_text("0.3")
    told(vehicle, f"deadline: using 1 of {views} views")
    (service.faults / "throttle").unlink()
    service.until(lambda status: status.views == views > 1 and "deadline" not in status.faults)

    (service.faults / "crowd").touch()
    told(vehicle, "objects queued")
    assert service.status().objects >= 900
    wait_until(lambda: vehicle.drone.status.in_view == 900 and vehicle.drone.received > 50)
    assert vehicle.busiest_second <= 550
    assert service.ends_cleanly_on_sigterm()
    wait_until(lambda: vehicle.drone.status.state == "stopped")


def test_a_disk_that_fills_under_the_log_and_the_console(start, vehicle, tmp_path):
    service = start("--record", tmp_path / "flights", "--record-frames", "jpeg")
    service.seconds_until_frames(5)
    service.fill_disk(True)
    told(vehicle, "not recording")
    service.seconds_until_frames(5)
    service.fill_disk(False)
    told(vehicle, "recording again")
    service.fill_disk(True)
    service.until(lambda status: status.faults)
    assert service.ends_cleanly_on_sigterm()
    assert list((tmp_path / "flights").glob("*.mcap"))


def test_the_wall_clock_jumps_on_a_signed_link(start, stack, tmp_path):
    (key := tmp_path / "key").write_text("ab" * 32)
    vehicle = stack.enter_context(closing(Vehicle(SerialCable(tmp_path / "signed"), b"\xab" * 32)))
    vehicle.cable.plug()
    vehicle.boot()
    service = start("--signing-key", key, link=vehicle.cable.url)
    service.until(lambda status: status.frames and not status.no_positions)
    for offset, jump in (3e6, "+3000000 s"), (-3e6, "-6000000 s"):
        service.set_clock(offset)
        told(vehicle, f"clock: jumped {jump}")
        service.seconds_until_frames(3)
    vehicle.has_ground = True  # a newcomer, whose signature has the true time
    status = service.until(lambda status: status.ground_heard and not status.no_positions)
    assert (status.state, status.faults) == ("detecting", {})
    assert service.ends_cleanly_on_sigterm()


def test_a_bench_pauses_detection_only_while_the_vehicle_is_disarmed(start, vehicle, monkeypatch):
    service = start()
    monkeypatch.setenv("SKYSPOT_SOCKET", str(service.socket))
    service.until(lambda status: status.frames and status.armed is False)
    with ExitStack() as bench:
        assert make_room(bench)
        told(vehicle, "bench: detection paused")
        paused = service.until(lambda status: status.state == "no frames")
        assert "WATCHDOG=1" in service.notifications()
        vehicle.is_armed = True
        service.until(lambda status: status.frames > paused.frames)
        vehicle.is_armed = False
        service.until(lambda status: "bench" in status.faults)
    assert service.until(lambda status: "bench" not in status.faults)
    service.seconds_until_frames()
