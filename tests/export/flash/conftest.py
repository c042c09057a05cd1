from contextlib import closing

import pytest

from edge.ssh import Target
from export.flash.unit import install_service, unit_for
from tests.support.drone import Drone
from tests.support.sshd import HOST

PROFILE = "camera:\n  source: csi:0\nmavlink:\n  url: /dev/ttyTHS1,57600\n"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Bundles that differ, and are quick to send. Only the stand-in runtime can run them."""
    from edge.bundle import FLOAT_GRAPH, Bundle, load_bundle

    manifest = load_bundle().manifest
    folder = tmp_path_factory.mktemp("models")
    for name in "abcde":
        Bundle(manifest, {FLOAT_GRAPH: name.encode()}).save(folder / f"{name}.skyspot")
    return sorted(folder.iterdir())


@pytest.fixture
def profile(tmp_path):
    (path := tmp_path / "survey.yaml").write_text(PROFILE)
    return path


@pytest.fixture
def bare_drone(tmp_path, monkeypatch):
    with closing(Drone(tmp_path / "drone", monkeypatch)) as drone:
        yield drone


@pytest.fixture
def local(bare_drone, monkeypatch):
    """The drone's folder, as seen by a `skyspot` that runs on the drone itself."""
    for name, value in bare_drone.environment.items():
        monkeypatch.setenv(name, value)
    return bare_drone.folder


@pytest.fixture
def drone(bare_drone, cli, models, profile, monkeypatch):
    """It is running the first model."""
    with monkeypatch.context() as on_board:
        for name, value in bare_drone.environment.items():
            on_board.setenv(name, value)
        cli("flash", bare_drone.folder, models[0], "--profile", profile, "--bench")
    install_service(Target.parse(HOST), "pilot", unit_for("pilot", str(bare_drone.folder)))
    bare_drone.systemd.start()
    bare_drone.settles_on(models[0])
    return bare_drone
