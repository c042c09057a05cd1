"""Each of `skyspot doctor`'s checks, passing and failing."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge.mavlink import requests
from edge.profile import CameraSettings, load_profile
from edge.recording.folder import flight_name
from edge.service.server import StatusServer
from edge.service.status import ServiceStatus
from export.doctor import board, camera, link, software
from export.doctor.examination import Examination
from tests.support import fake_tensorrt
from tests.support.parts import ROOT, SKYSPOT, part, program
from tests.support.sshd import as_ordinary_user
from tests.support.vehicle import SerialCable, Vehicle

HEALTHY = {
    "state": "detecting",
    "uptime_s": 60,
    "camera": "/dev/video9",
    "camera_fps": 29.8,
    "frame_size": [1920, 1080],
    "link": "udpin:127.0.0.1:1",
    "armed": False,
    "autopilot": "px4",
    "autopilot_answers": True,
    "ground_heard": True,
    "telemetry_hz": requests.ESSENTIAL,
}


@pytest.fixture(autouse=True)
def _own_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYSPOT_SOCKET", str(tmp_path / "status.sock"))


@pytest.fixture
def jetson(monkeypatch):
    monkeypatch.setattr("platform.release", lambda: "5.15.148-tegra")


@pytest.fixture
def check(cli, tmp_path):
    """Runs one check of a profile, and returns all that it said."""

    def run(name, result, profile=""):
        (path := tmp_path / "p.yaml").write_text(profile)
        output = cli("doctor", path, "--only", name, "--json", status=int(result == "failed")).out
        (found,) = json.loads(output)["checks"]
        assert found["result"] == result, found
        assert bool(found["remedy"]) == (result in ("failed", "warning"))
        return f"{found['found']} {found['remedy']}"

    return run


@pytest.fixture
def service(tmp_path):
    fields = dict(HEALTHY)
    with closing(StatusServer(tmp_path / "status.sock", lambda: ServiceStatus(1, **fields))):
        yield fields


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def test_a_desktop_passes_what_applies_to_it(cli, small_model, tmp_path):
    write(tmp_path, "p.yaml", f"detector:\n  model: {small_model}\n")
    lines = cli("doctor", tmp_path / "p.yaml").out.splitlines()
    passed = [line.split()[1] for line in lines if line.startswith("ok")]
    assert (passed, len(lines)) == (["opencv", "disk", "engine"], 14)
    assert "Did you mean 'camera'" in cli("doctor", "--only", "camra", status=2).err


@pytest.mark.usefixtures("jetson")
@pytest.mark.parametrize(
    ("release", "result", "words"),
    [
        (36, "ok", "JetPack 6"),
        (38, "ok", "JetPack 7"),
        (35, "failed", "too old"),
        (99, "warning", ""),
    ],
)
def test_jetpack(tmp_path, release, result, words):
    assert software.jetpack(tmp_path).result == "failed"
    write(tmp_path, "etc/nv_tegra_release", f"# R{release} (release), REVISION: 4.3, GCID: 1\n")
    finding = software.jetpack(tmp_path)
    assert finding.result == result
    assert words in finding.found


@pytest.mark.usefixtures("jetson")
def test_tensorrt_and_pycuda(check, monkeypatch):
    for name in "tensorrt", "pycuda.driver":
        monkeypatch.setitem(sys.modules, name, None)
    assert "nvidia-jetpack" in check("tensorrt", "failed")
    assert "[jetson]" in check("pycuda", "failed")
    fake_tensorrt.install(monkeypatch)
    assert "TensorRT 10.3" in check("tensorrt", "ok")
    assert "sm_" in check("pycuda", "ok")
    monkeypatch.setattr(sys.modules["tensorrt"], "__version__", "8.5.2")
    assert "too old" in check("tensorrt", "failed")


def test_pips_opencv_is_named_where_gstreamer_is_needed(check, monkeypatch):
    check("opencv", "ok", "camera:\n  source: usb:0\n")
    assert "pip uninstall opencv-python" in check("opencv", "failed", "camera:\n  source: csi:0\n")
    monkeypatch.setattr("platform.release", lambda: "5.15.148-tegra")
    assert os.path.dirname(cv2.__file__) in check("opencv", "failed")
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "nvidia-opencv" in check("opencv", "failed")


def test_the_systems_opencv_passes_and_a_live_cameras_rate_is_measured():
    code = """
from edge.profile import CameraSettings
from export.doctor import camera, software
source = "videotestsrc is-live=true ! video/x-raw,width=320,height=240,framerate=10/1"
feed = camera.watch(CameraSettings(source=source))
rates = (camera.camera(CameraSettings(source=source, fps=fps), feed) for fps in (10, 30))
print(software.opencv(source).result, *(each.result for each in rates), feed.fps)
"""
    output = subprocess.check_output([part("system") / "bin/python", "-c", code], cwd=ROOT)
    *results, fps = output.decode().split()
    assert results == ["ok", "ok", "failed"]
    assert float(fps) == pytest.approx(10, rel=0.2)


def test_a_camera_that_is_missing_black_or_of_another_size(check, tmp_path):
    assert "Plug it in" in check("camera", "failed", "camera:\n  source: /dev/no-camera\n")
    for number in range(8):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.zeros((48, 64, 3), np.uint8))
    assert "lens cap" in check("camera", "failed", "camera:\n  source: .\n  folder_fps: 40\n")
    finding = camera.camera(CameraSettings(source="usb:0"), camera.Feed(30, (640, 480)))
    assert (finding.result, "camera.width" in finding.remedy) == ("warning", True)


def test_serial_permissions(check, tmp_path):
    assert "Correct mavlink.url" in check("serial", "failed", "mavlink:\n  url: /dev/no-port\n")
    (port := tmp_path / "port").touch()
    assert "may read and write" in check("serial", "ok", f"mavlink:\n  url: {port},57600\n")
    port.chmod(0)
    command = *as_ordinary_user(), *SKYSPOT, "doctor", "--only=serial", f"--mavlink={port}"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "may not open" in done.stdout, "sudo" in done.stdout) == (
        1,
        True,
        True,
    )


class DeafVehicle(Vehicle):
    def _speak(self, heard):
        return super()._speak([])


def test_the_link_each_way_its_rates_and_the_ground(tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "CHECK_SECONDS", 2.0)
    monkeypatch.setattr(link, "LISTEN_SECONDS", 5.0)
    # The stand-in autopilot sends 25 attitudes a second only on an idle machine.
    monkeypatch.setitem(requests.ESSENTIAL, "ATTITUDE", 10.0)

    def examine(kind, is_on, has_ground):
        cable = SerialCable(tmp_path / f"{kind.__name__}-{is_on}-{has_ground}")
        cable.plug()
        with closing(kind(cable)) as vehicle:
            vehicle.has_ground = has_ground
            if is_on:
                vehicle.boot()
            examination = Examination(load_profile(None, {("mavlink", "url"): ("", cable.url)}))
            names = "link-in", "link-out", "telemetry", "ground"
            return " ".join(examination.run(name).result for name in names)

    cases = {
        (Vehicle, True, True): "ok ok ok ok",
        (Vehicle, True, False): "ok ok ok failed",
        (DeafVehicle, True, True): "ok failed failed ok",
        (Vehicle, False, False): "failed skipped skipped skipped",
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(lambda case: examine(*case), cases)) == list(cases.values())


def test_a_port_that_another_program_holds(check, tmp_path):
    from edge.mavlink.transport import open_transport

    cable = SerialCable(tmp_path / "tty")
    cable.plug()
    with ExitStack() as stack:
        stack.callback(cable.unplug)
        stack.enter_context(closing(open_transport(cable.url)))
        assert "another program" in check("link-in", "failed", f"mavlink:\n  url: {cable.url}\n")


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("service", {"state": "stalled"}, "journalctl"),
        ("camera", {"camera_fps": 15.0}, "where 30 are needed"),
        ("camera", {"faults": {"camera": "frozen"}}, "frozen"),
        ("link-in", {"autopilot": None}, "SERIALn_PROTOCOL"),
        ("link-out", {"autopilot_answers": False}, "TX to its RX"),
        ("telemetry", {"slow_telemetry": {"ATTITUDE": 4.0}}, "ATTITUDE at 4.0 Hz of 25"),
        ("ground", {"ground_heard": False}, "MAV_1_FORWARD"),
    ],
)
def test_a_running_service_is_asked_for_what_it_holds(check, service, name, change, words):
    profile = f"camera:\n  source: usb:9\nmavlink:\n  url: {service['link']}\n"
    check(name, "ok", profile)
    service |= change
    assert words in check(name, "failed", profile)


def test_the_service_does_not_vouch_for_other_hardware_and_is_not_slowed_in_flight(check, service):
    assert "no-camera" in check("camera", "failed", "camera:\n  source: /dev/no-camera\n")
    assert "no such device" in check("link-in", "failed", "mavlink:\n  url: /dev/no-port\n")
    service["armed"] = True
    assert "armed" in check("engine", "skipped")


def test_a_service_that_is_starting_keeps_its_camera_and_port(tmp_path, monkeypatch):
    (tmp_path / "run/systemd/system").mkdir(parents=True)
    write(tmp_path, "systemctl", "#!/bin/sh\necho activating\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    flags = {("camera", "source"): ("", "/dev/no-camera"), ("mavlink", "url"): ("", "/dev/no-port")}
    examination = Examination(load_profile(None, flags), tmp_path)
    results = [examination.run(name).result for name in ("service", "camera", "link-in")]
    assert results == ["failed", "skipped", "skipped"]


@pytest.mark.usefixtures("jetson")
def test_power(tmp_path):
    assert board.power(tmp_path).result == "warning"
    modes = "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >\n"
    write(tmp_path, "etc/nvpmodel.conf", modes)
    write(tmp_path, "var/lib/nvpmodel/status", "pmode:0000")
    assert "sudo nvpmodel -m 2" in board.power(tmp_path).remedy
    write(tmp_path, "var/lib/nvpmodel/status", "pmode:0002")
    assert board.power(tmp_path).result == "ok"
    write(tmp_path, "sys/class/thermal/cooling_device0/type", "cpufreq-cpu0")
    write(tmp_path, "sys/class/thermal/cooling_device0/cur_state", "2")
    assert board.power(tmp_path).result == "failed"


def test_disk(check, tmp_path, monkeypatch):
    profile = "record:\n  folder: logs\n  quota_gb: 0.000001\n"
    for size, result in (0, "ok"), (850, "warning"), (1000, "failed"):
        write(tmp_path, f"logs/{flight_name(1, None, 1)}", "x" * size)
        assert ("logs --free" in check("disk", result, profile)) == (result != "ok")
    check("disk", "ok", profile + "  delete_oldest: true\n")
    assert "cannot be written" in check("disk", "failed", "record:\n  folder: p.yaml/logs\n")
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert "Only 1 MB" in check("disk", "failed")


def test_a_profiles_engines_are_built_then_tested_and_timed(
    cli, check, monkeypatch, tmp_path, small_model
):
    program("g++")
    state = fake_tensorrt.install(monkeypatch)
    profile = (
        f"camera:\n  width: 640\n  height: 480\n"
        f"detector:\n  model: {small_model}\n  precision: fp16\n  tta: [none, smaller]\n"
    )
    assert "skyspot build" in check("engine", "failed", profile)
    built = cli("build", "--profile", tmp_path / "p.yaml").err
    assert "FP16 engine for 416×320" in built
    assert len(state.builds) == 2
    assert "FP16 on tensorrt, 2 voters gives the reference" in check("engine", "ok", profile)
    assert "deadline" in check("engine", "warning", profile + "timing:\n  deadline_ms: 1\n")

    def spoil(outputs):
        for each in outputs.values():
            each += each.dtype.kind == "f"

    state.spoil = spoil
    assert "does not reproduce" in check("engine", "failed", profile)
