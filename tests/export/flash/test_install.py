"""The first flash: the unit, its one privilege, the runtime's wheel, and the drone's packages."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from importlib.metadata import requires
from pathlib import Path

import cv2
import pytest
from packaging.requirements import Requirement

from edge.errors import UserError
from edge.profile import SHIPPED_PROFILES
from edge.recording.folder import list_flights
from export.flash.agent.runtime import describe_machine
from export.flash.agent.wire import hash_file
from export.flash.packages import gather
from export.flash.unit import UNIT, privilege_for, unit_for
from export.flash.wheel import write_wheel
from tests.support.data import view_of_traffic
from tests.support.drone import Drone, offer_what_is_installed, use_index
from tests.support.parts import debian_program, program, wait_until
from tests.support.sshd import HOST
from tests.support.supervisor import read_unit
from tests.support.vehicle import SerialCable, Vehicle
from tests.support.wheels import add_real_pip, make_wheel

QUIET = {"check": True, "capture_output": True}
JETPACK_6 = {
    "platform_machine": "aarch64",
    "platform_release": "5.15.148-tegra",
    "python_version": "3.10",
    "python_full_version": "3.10.12",
}
BACKEND = """
import os, shutil
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(name := f"{folder}/pycuda-2099.1.dist-info")
    shutil.copy("PKG-INFO", f"{name}/METADATA")
    return os.path.basename(name)
"""


def verify(path):
    command = program("systemd-analyze"), "verify", "--man=no", "--recursive-errors=no", path
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_the_unit_passes_systemds_own_check(tmp_path):
    assert verify(SHIPPED_PROFILES / UNIT) == (0, "")
    (path := tmp_path / UNIT).write_text(text := unit_for("crew", "/home/a b/100% 'x' $y"))
    assert verify(path) == (0, "")
    unit = read_unit(path)
    assert (unit["User"], unit["WorkingDirectory"]) == (["crew"], ["/home/a b/100% 'x' $y"])
    assert (unit["StartLimitIntervalSec"], unit["NoNewPrivileges"]) == (["0"], ["yes"])
    assert float(unit["WatchdogSec"][0]) > 0
    assert float(unit["RestartSec"][0]) >= 1
    path.write_text(text.replace("WatchdogSec", "WatchDogSec"))
    assert "WatchDogSec" in verify(path)[1]


@pytest.mark.parametrize(("user", "folder"), [("a b", "/x"), ("a", "/x\nUser=root"), ("a", "/x\\")])
def test_names_cannot_become_settings(user, folder):
    with pytest.raises(UserError, match="systemd cannot"):
        unit_for(user, folder)


def test_the_privilege_is_one_exact_command():
    visudo, libraries = debian_program("visudo")
    convert = visudo.parents[1] / "bin/cvtsudoers", "-f", "json"
    done = subprocess.run(convert, input=privilege_for("crew.1").encode(), env=libraries, **QUIET)
    (rule,) = json.loads(done.stdout)["User_Specs"]
    assert rule["User_List"] == [{"username": "crew.1"}]
    (allowed,) = rule["Cmnd_Specs"]
    assert allowed["Commands"] == [{"command": "/usr/bin/systemctl restart skyspot.service"}]


def test_an_installed_skyspot_makes_the_same_wheel_as_the_checkout(tmp_path):
    wheel = write_wheel(tmp_path)
    names = zipfile.ZipFile(wheel).namelist()
    assert {"edge/launch/csi.yaml", f"edge/launch/{UNIT}", "edge/tensorrt/fit.cu"} < set(names)
    assert not [each for each in names if re.search("pycache|^tests", each)]
    install = "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target=site", wheel
    subprocess.run([sys.executable, "-m", *install], cwd=tmp_path, **QUIET)
    again = (
        "import edge, pathlib; from export.flash.wheel import write_wheel; "
        "print(edge.__file__, write_wheel(pathlib.Path.cwd()), sep='\\n')"
    )
    done = subprocess.run([sys.executable, "-c", again], cwd=tmp_path / "site", text=True, **QUIET)
    source, copy = done.stdout.splitlines()
    assert source.startswith(str(tmp_path))
    assert hash_file(Path(copy)) == hash_file(wheel)


def add_pycudas_source(index):
    files = {
        "PKG-INFO": "Metadata-Version: 2.1\nName: pycuda\nVersion: 2099.1\nRequires-Dist: mako\n",
        "pyproject.toml": '[build-system]\nrequires = ["a-builder", "numpy>=1.24"]\n'
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND,
    }
    with tarfile.open(index / "pycuda-2099.1.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"pycuda-2099.1/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def test_packages_are_chosen_for_the_jetpack_and_not_the_desktop(tmp_path, monkeypatch):
    index = use_index(monkeypatch, tmp_path / "index")
    jetson = describe_machine() | {"glibc": "2.35"}
    jetson["markers"] |= JETPACK_6
    plain = {Requirement(each).name for each in requires("skyspot")} - {"numpy", "pycuda", "rich"}
    for name in *plain, "pip", "mako", "a-builder", "backport", "skyspot":
        make_wheel(index, name, "9999")
    make_wheel(
        index,
        "rich",
        "9999",
        ["backport; platform_machine == 'aarch64' and python_version < '3.11'"],
    )
    make_wheel(index, "numpy", "2.2")
    for release, tag in [
        ("1.26.4", "cp310-cp310-manylinux_2_28_aarch64"),
        ("1.26.5", "cp310-cp310-manylinux_2_39_aarch64"),
        ("1.26.6", "cp312-cp312-manylinux2014_aarch64"),
        ("1.26.7", "cp310-cp310-manylinux2014_x86_64"),
    ]:
        make_wheel(index, "numpy", release, tag=tag)
    add_pycudas_source(index)

    files = gather(jetson)
    chosen = dict(each.name.split("-")[:2] for each in files)
    assert (chosen["numpy"], chosen["pycuda"]) == ("1.26.4", "2099.1.tar.gz")
    assert {"pip", "mako", "a_builder", "backport", "pymavlink"} < chosen.keys()
    assert not {"opencv_python", "openvino", "tensorrt", "torch", "skyspot"} & chosen.keys()

    use_index(monkeypatch, tmp_path / "nothing")
    assert gather(jetson) == files
    with pytest.raises(UserError, match="needs pip, and the internet"):
        gather(describe_machine())


def test_a_first_flash_that_fails_leaves_no_service_running(cli, bare_drone, models):
    assert "add --install" in cli("flash", HOST, models[0], "--bench", status=2).err
    assert "add --bench" in cli("flash", HOST, models[0], "--install", status=2).err
    assert not bare_drone.systemd.unit.exists()
    add_real_pip(bare_drone.index)
    bare_drone.give_fault(models[0], "start")
    message = cli("flash", HOST, models[0], "--install", "--bench", status=2).err
    assert "No version is installed" in message
    assert bare_drone.status() is None
    assert not list((bare_drone.folder / "runtimes").iterdir())
    elsewhere = cli("flash", f"{HOST}:other", models[0], "--install", "--bench", status=2).err
    assert f"runs from {bare_drone.folder}" in elsewhere


def test_the_real_runtime_from_an_offline_install_to_its_flights(
    cli, tmp_path, monkeypatch, small_model
):
    offer_what_is_installed(monkeypatch, tmp_path / "index")
    frame = view_of_traffic(0, (320, 180), 20)[0]
    video = cv2.VideoWriter(str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (320, 180))
    for _ in range(900):
        video.write(frame)
    video.release()
    cable = SerialCable(tmp_path / "tty")
    cable.plug()
    (profile := tmp_path / "p.yaml").write_text(
        f"camera:\n  source: v.avi\nmavlink:\n  url: {cable.url}\nrecord:\n  folder: logs\n"
    )
    with (
        closing(Vehicle(cable)) as vehicle,
        closing(Drone(tmp_path / "drone", monkeypatch, real_runtime=True)) as drone,
    ):
        vehicle.has_ground = True
        vehicle.boot()
        said = cli("flash", HOST, small_model, "--profile", profile, "--install", "--bench").err
        assert "Downloading packages" in said
        assert "gives the reference outputs" in said
        command = (drone.folder / "current/skyspot").read_text()
        assert f"{drone.folder}/runtimes/1/bin/python" in command
        assert (drone.root / "passwords-asked").read_text() == "sh\n"
        assert os.stat(drone.root / "etc/sudoers.d/skyspot").st_mode & 0o777 == 0o440
        first = drone.settles_on(small_model)

        only = "--only", "service,camera,serial,link-in,link-out,ground"
        checks = json.loads(cli("doctor", "--on", HOST, *only, "--json").out)["checks"]
        assert [each["result"] for each in checks] == ["ok"] * 6
        assert "The service has" in checks[2]["found"]

        vehicle.is_armed = True
        wait_until(lambda: drone.status().armed)
        assert "is armed" in cli("flash", HOST, status=2).err
        vehicle.is_armed = False
        wait_until(lambda: drone.status().armed is False)
        assert "is detecting" in cli("flash", HOST).err
        assert drone.settles_on(small_model).pid != first.pid

        finished = list_flights(drone.folder / "flights")[0]
        digest = hash_file(finished.path)
        listed = cli("logs", HOST, "--out", tmp_path / "got", "--free").out
        assert "downloaded, freed" in listed
        assert "downloaded, still recording" in listed
        assert hash_file(tmp_path / "got" / finished.path.name) == digest
        assert len(list_flights(drone.folder / "flights")) == 1
