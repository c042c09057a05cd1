"""The whole chain, as users start it."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from edge.ground.receiver import Receiver
from edge.ground.situation import Situation
from edge.mavlink.transport import Udp
from edge.sim.drone import ORIGIN
from edge.sim.scene import make_scene
from tests.support import world
from tests.support.data import view_of_traffic, write_video
from tests.support.parts import ROOT, SKYSPOT, cpu_precision, free_port, program


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "flight.avi", [view_of_traffic(0, (640, 360), 12)[0]] * 60)


def test_ground_receives_the_highway_from_the_default_engine(cli, shared, tmp_path):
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
    assert (ground.returncode, cpu_precision().upper() in flight.err) == (0, True)
    assert list(reports[0])[:7] == ["time", "track", "label", "score", "lat", "lon", "error_m"]
    assert all(began - 1 < each["time"] < time.time() and each["lat"] is None for each in reports)
    assert "car" in {each["label"] for each in reports}


@pytest.mark.parametrize("kind", ["video", "photograph"])
def test_a_telemetry_log_gives_positions(cli, shared, video, tmp_path, kind):
    if kind == "photograph":
        cv2.imwrite(str(video := tmp_path / "one.png"), view_of_traffic(0, (640, 360), 12)[0])
    with closing(Udp("127.0.0.1", 0, listen=True)) as ground:
        log = "--telemetry", shared / "telemetry/vtol-simulated.tlog", "--telemetry-start", 60
        link = "--mavlink", f"udpout:127.0.0.1:{ground.port}"
        cli("run", "--source", video, *link, *log, "--hfov", 60)
        receiver = Receiver(ground, situation := Situation())
        while receiver.poll(0):
            pass
    places = [(each.lat, each.lon) for each in situation.reports() if each.lat]
    assert places
    assert np.abs(np.subtract(places, (-35.363, 149.165))).max() < 0.01


def test_the_demo_puts_objects_where_the_scene_has_them(cli, tmp_path):
    cli("demo", "--duration", 6, "--no-browser", "--port", 0, "--out", tmp_path / "seen.geojson")
    features = json.loads((tmp_path / "seen.geojson").read_text())["features"]
    places = [each["geometry"]["coordinates"][::-1] for each in features if each["geometry"]]
    truth = make_scene(0).outlines.mean(axis=1)[:, ::-1] * (-1, 1)
    gaps = np.linalg.norm(world.to_metres(places, ORIGIN)[:, None] - truth, axis=2).min(axis=1)
    assert (gaps < 1.5).sum() >= 3
    assert np.median(gaps) < 1.5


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
        (("--hfov", 200), "--hfov"),
        (("--alert", "persn"), "Did you mean 'person'"),
        (("--telemetry", ROOT / "Makefile"), "holds no MAVLink records"),
        (("--elevation", ROOT / "Makefile"), "neither an SRTM"),
        (("--video", "udp://127.0.0.1:5600"), "not a video address"),
        (("--signing-key", "none.key"), "Cannot read none.key"),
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
    check = "import sys, edge.cli; edge.cli.build_app(); "
    check += "print({'numpy', 'cv2', 'torch', 'pydantic'} & set(sys.modules))"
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
    assert list(folder.glob("venv/lib/*/site-packages/edge/ground/page/index.html"))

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
        "8",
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
