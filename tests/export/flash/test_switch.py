"""Flash and rollback over a real sshd: what succeeds, what is refused, and what is put back."""

import json
import stat

import pytest

from edge.profile import load_profile
from export.flash.agent.wire import hash_file
from tests.support.drone import at_step
from tests.support.sshd import HOST


def test_a_flash_switches_and_a_rollback_returns(cli, drone, models):
    assert "no earlier version" in cli("rollback", HOST, status=2).err
    outcome = json.loads(cli("flash", HOST, models[1], "--json").out)
    assert outcome["service"]["pid"] == drone.settles_on(models[1]).pid
    shown = cli("installed", HOST).out
    assert "2 (current)" in shown
    assert "1 (previous)" in shown
    assert hash_file(models[1])[:12] in shown
    assert "disarmed" in shown

    cli("rollback", HOST)
    drone.settles_on(models[0])
    assert json.loads(cli("installed", HOST, "--json").out)["working"] == 1
    assert "--to from: 2" in cli("rollback", HOST, status=2).err
    (drone.folder / "versions/2/model.skyspot").write_bytes(b"worn flash memory")
    assert "has changed" in cli("rollback", HOST, "--to", 2, status=2).err
    drone.settles_on(models[0])


def test_a_version_that_fails_before_the_switch_never_disturbs_the_service(cli, drone, models):
    before = drone.status().pid
    for fault, words in {"build": "engine is refused", "self-test": "logits are off"}.items():
        drone.give_fault(models[1], fault)
        message = cli("flash", HOST, models[1], status=2).err.splitlines()[-1]
        assert words in message
        assert "Nothing was changed" in message
    assert drone.settles_on(models[0]).pid == before
    assert [each.name for each in (drone.folder / "versions").iterdir()] == ["1"]


@pytest.mark.parametrize(
    ("fault", "wait", "words"),
    [
        ("start", 30, "did not start"),
        ("crash", 30, "crashed"),
        ("blind", 1, "not plugged in"),
        ("stuck", 1, "stands still"),
        ("deaf", 1, "does not hear the autopilot"),
    ],
)
def test_a_version_that_does_not_detect_is_taken_back(cli, drone, models, fault, wait, words):
    drone.give_fault(models[1], fault)
    message = cli("flash", HOST, models[1], "--wait", wait, status=2).err.splitlines()[-1]
    assert words in message
    assert "Version 1 is back, and its state is: detecting" in message
    drone.settles_on(models[0])


def test_an_armed_vehicle_is_left_alone_even_on_the_bench(cli, drone, models):
    drone.arm()
    for command in ("flash", HOST, models[1]), ("rollback", HOST):
        assert "is armed" in cli(*command, "--bench", status=2).err
    for step in "build", "switch":
        drone.arm(False)
        drone.give_fault(models[1], "slow build" if step == "build" else None)
        with at_step(step, drone.arm):
            assert "is armed" in cli("flash", HOST, models[1], "--bench", status=2).err
    drone.settles_on(models[0])
    assert drone.systemd.restarts == 0


def test_an_unknown_state_needs_the_bench_which_waives_the_camera(cli, drone, models):
    with at_step("switch", lambda: drone.arm(None)):
        assert "does not hear the autopilot" in cli("flash", HOST, models[1], status=2).err
    drone.systemd.stop()
    for command in ("flash", HOST, models[1]), ("rollback", HOST):
        message = cli(*command, status=2).err
        assert "no service is running" in message
        assert "--bench" in message
    drone.give_fault(models[1], "blind")
    assert "reports: no frames" in cli("flash", HOST, models[1], "--bench").err
    assert drone.status().model == hash_file(models[1])


def test_a_second_flash_is_kept_out(cli, drone, models):
    refusals = []

    def intrude():
        with at_step("check", pytest.fail):
            refusals.append(cli("flash", HOST, models[2], status=2).err)

    with at_step("build", intrude):
        cli("flash", HOST, models[1])
    assert "Another flash or rollback is under way" in refusals[0]
    drone.settles_on(models[1])


def test_a_file_that_arrives_changed_is_refused(cli, drone, models, tmp_path):
    (model := tmp_path / "m.skyspot").write_bytes(content := models[1].read_bytes())
    with at_step("send", lambda: model.write_bytes(content[::-1])):
        assert "does not match its hash" in cli("flash", HOST, model, status=2).err
    drone.settles_on(models[0])


def test_an_unknown_or_changed_host_key_stops_it(cli, bare_drone):
    sshd = bare_drone.sshd
    assert "Nothing is installed" in cli("installed", HOST).out
    sshd.config.write_text(sshd.config.read_text() + "StrictHostKeyChecking no\n")
    for known in "", f"drone {(bare_drone.root / 'user_key.pub').read_text()}":
        sshd.known_hosts.write_text(known)
        assert "host key" in cli("installed", HOST, status=2).err
    assert not bare_drone.folder.exists()


def test_the_profiles_files_travel_and_stay_private(cli, local, models, tmp_path):
    (tmp_path / "N46E008.hgt").write_bytes(b"heights")
    (tmp_path / "my key's.txt").write_text("secret")
    (tmp_path / "p.yaml").write_bytes(
        (
            "\ufeffCamera:\r\n  source: rtsp://admin:hunter2@127.0.0.1/main\r\n"
            f"detector:\r\n  model: [{models[0]}, {models[1]}]\r\n"
            "geo:\r\n  elevation: N46E008.hgt\r\nrecord:\r\n  folder: logs\r\n"
            "mavlink:\r\n  url: udpin:0:14550\r\n  signing_key: my key's.txt\r\n"
        ).encode()
    )
    assert "No service" in cli("flash", local, "--profile", tmp_path / "p.yaml", "--bench").err
    (tmp_path / "my key's.txt").unlink()
    assert len(load_profile(str(local / "current/profile.yaml"), {}).detector.model) == 2

    cli("flash", local, models[2], "--bench")  # which keeps the profile and its files
    flashed = load_profile(str(local / "current/profile.yaml"), {})
    assert hash_file(local / flashed.detector.model) == hash_file(models[2])
    assert (local / flashed.geo.elevation).name == "N46E008.hgt"
    assert (local / flashed.mavlink.signing_key).read_text() == "secret"
    assert (flashed.mavlink.url, flashed.record.folder) == ("udpin:0:14550", f"{local}/flights")
    for secret in flashed.mavlink.signing_key, "current/profile.yaml", "versions":
        assert not stat.S_IMODE((local / secret).stat().st_mode) & 0o077
    assert "hunter2" not in cli("installed", local, "--json").out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("geo:\n  elevation: lost.hgt\n", "lost.hgt, is not beside it"),
        ("geo:\n  elevation: /no/such.hgt\n", "neither here nor on the drone"),
        ("geo:\n  elevatoin: x\n", "Did you mean 'elevation'"),
    ],
)
def test_a_profile_that_cannot_fly_is_refused(cli, local, models, profile, text, words):
    profile.write_text(profile.read_text() + text)
    assert words in cli("flash", local, models[0], "--profile", profile, "--bench", status=2).err
    assert not (local / "current").exists()


def test_old_versions_go_but_never_the_previous_one(cli, local, models):
    for model in *models[:3], models[2], models[2], models[2]:
        cli("flash", local, model, "--bench")
    assert sorted(each.name for each in (local / "versions").iterdir()) == ["2", "4", "5", "6"]
    cli("rollback", local, "--bench")
    assert hash_file(local / "current/model.skyspot") == hash_file(models[1])


def test_a_damaged_record_does_not_bar_a_new_flash(cli, local, models):
    cli("flash", local, models[0], "--bench")
    (local / "current/version.json").write_bytes(bytes(100))
    cli("flash", local, models[1], "--bench")
    assert hash_file(local / "current/model.skyspot") == hash_file(models[1])


def test_a_folder_of_other_things_is_not_touched(cli, local, models):
    (local / "versions/1").mkdir(parents=True)
    assert "not Skyspot's" in cli("flash", local, models[0], "--bench", status=2).err
    assert [each.name for each in local.rglob("*")] == ["versions", "1"]
