"""The desktop dies, the connection drops or the power fails, at every step of a flash."""

import re
import signal
import subprocess
import sys
import threading
import zipfile

import pytest

from edge.bundle import SHIPPED_BUNDLE
from export.flash.agent.wire import hash_file
from export.flash.session import STEPS
from tests.support.drone import at_step
from tests.support.parts import ROOT, program, wait_until
from tests.support.sshd import HOST
from tests.support.wheels import add_real_pip

FLASH_STEPS = [each for each in STEPS if each != "verify"]
KILLED_AT = """
import os, sys
from edge.cli import main
from tests.support.drone import at_step
with at_step(sys.argv[1], lambda: os.killpg(0, 9)):
    main(sys.argv[2:])
"""


def flashes(drone, model):
    add_real_pip(drone.index)
    for step in FLASH_STEPS:
        yield step, ["flash", HOST, str(model), *["--install"] * (step == "install")]


def test_killing_the_flash_at_every_step_leaves_the_version_that_worked(cli, drone, models):
    for step, arguments in flashes(drone, models[1]):
        command = [sys.executable, "-c", KILLED_AT, step, *arguments]
        done = subprocess.run(command, cwd=ROOT, start_new_session=True, stderr=subprocess.DEVNULL)
        assert done.returncode == -signal.SIGKILL, step
        drone.settles_on(models[0])
    cli("flash", HOST, models[1])
    drone.settles_on(models[1])


def test_cutting_the_connection_in_every_step_leaves_the_version_that_worked(cli, drone, models):
    cable = drone.sshd.cable
    for step, arguments in flashes(drone, models[1]):
        # Once the step is under way; the last is over too soon for that.
        cut = cable.cut if step == "keep" else threading.Timer(0.03, cable.cut).start
        with at_step(step, cut):
            assert "Lost the connection" in cli(*arguments, status=2).err, step
        drone.settles_on(models[0])
    assert [each.name for each in (drone.folder / "versions").iterdir()] == ["1"]
    assert not list((drone.folder / "runtimes").iterdir())


def test_a_cut_in_an_upload_an_endless_build_or_a_rollback(cli, drone, models):
    drone.sshd.cable.cut_after(SHIPPED_BUNDLE.stat().st_size // 2)
    assert "Lost the connection" in cli("flash", HOST, SHIPPED_BUNDLE, status=2).err
    drone.settles_on(models[0])

    drone.give_fault(models[2], "slow build")
    with at_step("build", threading.Timer(0.5, drone.sshd.cable.cut).start):
        cli("flash", HOST, models[2], status=2)
    drone.settles_on(models[0])

    cli("flash", HOST, models[1])
    with at_step("confirm", drone.sshd.cable.cut):
        cli("rollback", HOST, status=2)
    drone.settles_on(models[1])


def test_losing_power_at_every_step_boots_the_version_that_worked(cli, drone, models):
    def pull_the_battery():
        drone.sshd.kill_sessions()
        drone.systemd.stop(signal.SIGKILL)

    for step, arguments in flashes(drone, models[1]):
        with at_step(step, pull_the_battery):
            cli(*arguments, status=2)
        wait_until(lambda: not drone.is_locked())
        drone.systemd.start()
        drone.settles_on(models[0])


def test_a_vehicle_armed_during_the_trial_is_not_restarted(cli, drone, models):
    def take_off():
        drone.arm()
        drone.sshd.cable.cut()

    with at_step("keep", take_off):
        cli("flash", HOST, models[1], status=2)
    wait_until(lambda: not drone.is_locked())
    assert (drone.status().model, drone.systemd.restarts) == (hash_file(models[1]), 1)
    assert "on trial" in cli("installed", HOST).out

    drone.arm(False)
    drone.give_fault(models[2], "build")
    assert "cut short. Version 1 is back" in cli("flash", HOST, models[2], status=2).err
    drone.settles_on(models[0])


def test_a_desktop_that_falls_silent_does_not_hold_the_lock(cli, drone, models, monkeypatch):
    write = zipfile.ZipFile.writestr

    def impatient(archive, name, content):
        write(archive, name, content.replace(b"SILENT_SECONDS = 60", b"SILENT_SECONDS = 1"))

    monkeypatch.setattr(zipfile.ZipFile, "writestr", impatient)
    with at_step("confirm", lambda: wait_until(lambda: not drone.is_locked())):
        cli("flash", HOST, models[1], status=2)
    drone.settles_on(models[0])


@pytest.mark.usefixtures("local")
def test_each_link_is_synced_after_what_it_points_to(bare_drone, models, tmp_path):
    trace, folder = tmp_path / "trace", bare_drone.folder
    code = "import sys; from edge.cli import main; main(sys.argv[1:])"
    command = sys.executable, "-c", code, "flash", folder, models[0], "--bench"
    calls = "trace=fsync,rename,renameat,renameat2,unlink,unlinkat"
    strace = program("strace"), "-f", "-y", "-qq", "-e", calls, "-o", trace
    subprocess.run([*strace, *command], check=True, cwd=ROOT, capture_output=True)
    pattern = rf'(fsync|rename|unlink)\w*\(.*{re.escape(str(folder))}/?([^">]*)[">].* = 0'
    events = (f"{call} {path}".strip() for call, path in re.findall(pattern, trace.read_text()))
    in_order = (
        "fsync versions/1/model.skyspot",
        "fsync versions/1",
        "fsync versions",
        "rename fallback",
        "fsync",
        "rename current",
        "fsync",
        "rename versions/1/version.json",
        "fsync versions/1",
        "unlink fallback",
        "fsync",
    )
    assert [each for each in in_order if each not in events] == []
