"""The whole chain, as users start it."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink import packets
from edge.mavlink.transport import Udp
from tests.support.data import view_of_traffic, write_video
from tests.support.parts import ROOT, SKYSPOT, free_port, program, wait_until


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "flight.avi", [view_of_traffic(0, (640, 360), 12)[0]] * 60)


def test_ground_receives_the_highway_from_the_int8_path(cli, shared, tmp_path):
    port, out = free_port(), tmp_path / "seen.jsonl"
    listen = [
        *SKYSPOT,
        "ground",
        f"udpin:127.0.0.1:{port}",
        "--out",
        out,
        "--no-browser",
        "--duration",
        "120",
    ]
    with subprocess.Popen(listen, cwd=ROOT, stderr=subprocess.PIPE, text=True) as ground:
        assert "Listening" in ground.stderr.readline()
        began = time.time()
        flight = cli(
            "run",
            "--source",
            shared / "video/highway.mp4",
            "--mavlink",
            f"udpout:127.0.0.1:{port}",
            "--duration",
            5,
        )
        ground.send_signal(signal.SIGTERM)
        assert "car" in ground.stderr.read()
    reports = [json.loads(line) for line in out.read_text().splitlines()]
    assert (ground.returncode, "INT8" in flight.err) == (0, True)
    assert list(reports[0])[:7] == ["time", "track", "label", "score", "lat", "lon", "error_m"]
    assert all(began - 1 < each["time"] < time.time() and each["lat"] is None for each in reports)
    assert "car" in {each["label"] for each in reports}


def test_mavsdk_finds_the_camera_and_receives_the_highways_detections(cli, shared):
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins.mavlink_direct import MavlinkDirect

    port, heard, done = free_port(), [], threading.Event()
    beat = mavlink.MAVLink_heartbeat_message(
        mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4, 3
    )
    frame = bytes(beat.pack(mavlink.MAVLink(None, 9, 1)))
    with (
        mavsdk.Mavsdk(
            mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.GROUND_STATION)
        ) as sdk,
        closing(Udp("127.0.0.1", 0, listen=True)) as companion,
        closing(Udp("127.0.0.1", port, listen=False)) as radio,
    ):

        def autopilot():
            while not done.is_set():
                for source, target in (companion, radio), (radio, companion):
                    source.write(frame)
                    while data := source.read(0.03):
                        target.write(data)

        sdk.add_any_connection(f"udpin://127.0.0.1:{port}")
        (router := threading.Thread(target=autopilot)).start()
        try:
            (system,) = wait_until(sdk.get_systems)
            direct = MavlinkDirect(system)
            direct.subscribe_message("TUNNEL", lambda message, _: heard.append(message))
            cli(
                "run",
                "--source",
                shared / "video/highway.mp4",
                "--mavlink",
                f"udpout:127.0.0.1:{companion.port}",
                "--duration",
                4,
            )
            assert system.has_camera(0)
        finally:
            done.set()
            router.join()
    assert {(each.system_id, each.component_id) for each in heard} == {(9, 100)}
    fields = [json.loads(each.fields_json) for each in heard]
    decoded = [packets.decode(bytes(each["payload"][: each["payload_length"]])) for each in fields]
    assert sum(len(each.found) for each in decoded if isinstance(each, packets.Boxes)) >= 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("--source", "nowhere.mp4"), "'nowhere.mp4' does not exist"),
        (("--source", "/dev/video99"), "no camera at /dev/video99"),
        (("--source", ROOT / "Makefile"), "not an image or video"),
        (("--source", "csi:0"), "needs GStreamer"),
        (("--mavlink", "udp://127.0.0.1:14550"), "is not a MAVLink URL"),
        (("--mavlink", "/dev/ttyNONE,57600"), "no such device"),
        (("--model", "none.skyspot"), "no model at none.skyspot"),
        (("--model", ROOT / "Makefile"), "not a sound Skyspot bundle"),
        (("--min-score", 30), "--min-score"),
        (("--tta", "hflp"), "Did you mean 'hflip'"),
        (("drone.yaml",), "no profile 'drone.yaml'"),
    ],
)
def test_a_mistake_gets_one_message(cli, video, change, message):
    options = {"--source": video, "--mavlink": f"udpout:127.0.0.1:{free_port()}"} | dict(
        [change] * (len(change) - 1)
    )
    error = cli(
        "run",
        *change[: len(change) % 2],
        *(part for each in options.items() for part in each),
        status=2,
    ).err
    assert message in error
    assert len(error.splitlines()) == 1


def test_help_loads_nothing_heavy():
    check = (
        "import sys, edge.cli; edge.cli.build_app(); "
        "print({'numpy', 'cv2', 'torch', 'pydantic'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", check], cwd=ROOT, text=True).strip()
        == "set()"
    )


@pytest.fixture(scope="module")
def plain_environment(tmp_path_factory):
    """An empty environment, and a git repository that holds this checkout's files."""
    folder, git = tmp_path_factory.mktemp("install"), program("git")
    listed = subprocess.check_output(
        [git, "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "source" / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all"],
    ):
        subprocess.run([git, *step], cwd=folder / "source", check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_demo_detects_and_stays_on_loopback(
    plain_environment, route, tmp_path, monkeypatch
):
    folder, pip = plain_environment, [plain_environment / "venv/bin/pip", "--quiet"]
    package = f"git+file://{folder}/source"
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", folder / "source"], cwd=tmp_path, check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "uninstall", "-y", "skyspot"], check=True)
    subprocess.run([*pip, "install", "--no-compile", package], check=True)
    assert not list(folder.glob("venv/lib/*/site-packages/torch"))
    assert not list(folder.glob("venv/lib/*/site-packages/launch"))
    assert list(folder.glob("venv/lib/*/site-packages/edge/launch/csi.yaml"))

    # OpenVINO's telemetry keeps quiet in CI, which would hide it.
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    trace = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-o",
        "calls",
        "-s",
        "0",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    demo = [
        folder / "venv/bin/skyspot",
        "demo",
        "--duration",
        "4",
        "--no-browser",
        "--out",
        "seen.jsonl",
    ]
    subprocess.run([*trace, *demo], cwd=tmp_path, check=True, timeout=120)
    addresses = re.findall(
        r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()
    )
    assert set(addresses) == {"127.0.0.1"}
    assert not (tmp_path / "intel").exists()
    assert "car" in {
        json.loads(line)["label"] for line in (tmp_path / "seen.jsonl").read_text().splitlines()
    }
