"""From an autopilot's messages, live or logged, to the pose at a moment."""

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.geo.locate import Locator
from edge.geo.pose import HeightSource, Lack
from edge.mavlink.telemetry import Telemetry
from edge.mavlink.timesync import RemoteClock
from edge.mavlink.tlog import LogPlayer, read_tlog
from edge.profile import CameraSettings, GeoSettings
from tests.support import world
from tests.support.geo_trials import listening, tell

HERE, BODY = np.array([0, 0, -80.0]), (10, -8, 70)


def flown(extra=lambda time: [], kind=None, fix=3, **camera):
    telemetry = listening(CameraSettings(**camera), kind)
    for time in np.arange(0, 2.01, 0.1):
        tell(telemetry, [*world.pose_messages(time, HERE, BODY, fix), *extra(time)], time)
    return telemetry


def gimbal(turn, flags):
    return lambda time: [
        mavlink.MAVLink_gimbal_device_attitude_status_message(
            0, 0, world.boot_ms(time), flags, world.quaternion_of(turn), 0, 0, 0, 0
        )
    ]


def test_what_is_missing_is_named():
    assert Telemetry(CameraSettings()).pose_at(1) is Lack.TELEMETRY
    assert flown(fix=2).pose_at(1) is Lack.FIX
    assert flown().pose_at(2.7) is Lack.FRESH_POSE
    assert flown(mount="gimbal").pose_at(1) is Lack.GIMBAL
    assert flown(follow_zoom=True).pose_at(1) is Lack.ZOOM
    assert world.to_metres(flown().pose_at(2.2).place) == pytest.approx([0, 0], abs=0.02)


def test_a_gap_in_telemetry_is_not_bridged():
    telemetry = flown()
    tell(telemetry, world.pose_messages(4, HERE), 4)
    assert telemetry.pose_at(3) is Lack.FRESH_POSE


def test_a_gimbal_that_falls_silent_is_not_taken_for_a_fixed_mount():
    down = gimbal(world.turned(0, -90, 0), 32)
    telemetry = flown(lambda time: down(time) if time < 1 else [])
    assert telemetry.pose_at(1.9) is Lack.GIMBAL


def test_a_reboot_ends_positions_until_all_is_heard_again():
    telemetry = flown()
    tell(telemetry, world.pose_messages(world.BOOTED + 1, HERE)[1:], 2.1)
    assert telemetry.pose_at(2.1) is Lack.FIX
    for step in range(10):
        tell(telemetry, world.pose_messages(world.BOOTED + 2 + step / 10, HERE / 2), 3 + step / 10)
    assert telemetry.pose_at(3.5).heights == {HeightSource.HOME: 40}


def test_another_vehicle_is_not_listened_to():
    telemetry = flown()
    for message in world.autopilot_heartbeat(), *world.pose_messages(2.1, HERE + 500):
        telemetry.hear(world.sent(message, system=2), 2.1)
    assert telemetry.pose_at(2.1).heights == {HeightSource.HOME: 80}


@pytest.mark.parametrize(
    ("flags", "setting", "yaw"),
    [
        (0, "auto", 95),
        (16, "auto", 25),
        (32, "auto", 95),
        (32 | 16, "auto", 95),
        (64, "auto", 25),
        (64 | 16, "auto", 25),
        (32, "north", 25),
        (64, "heading", 95),
    ],
)
@pytest.mark.parametrize("pitch", [-40, -90])
def test_each_gimbal_yaw_convention(flags, setting, yaw, pitch):
    pose = flown(gimbal(world.turned(0, pitch, 25), flags), gimbal_yaw=setting).pose_at(1.05)
    assert pose.camera == pytest.approx(world.turned(0, pitch, yaw), abs=1e-5)


def test_a_servo_mount_a_fixed_one_and_a_gimbal_with_its_own_clock():
    turn, body = world.turned(0, -40, 25), world.turned(*BODY)
    servo = flown(gimbal(turn, 0), gimbal_yaw="body")
    assert servo.pose_at(1).camera == pytest.approx(body @ turn, abs=1e-5)
    fixed = flown(gimbal(turn, 0), mount="fixed", roll_deg=5, pitch_deg=-60, yaw_deg=90)
    assert fixed.pose_at(1).camera == pytest.approx(body @ world.turned(5, -60, 90), abs=1e-5)
    telemetry = flown()
    for time in 1.9, 2.0:
        telemetry.hear(world.sent(gimbal(turn, 64)(time + 9000)[0], component=154), time)
    assert telemetry.pose_at(1.95).camera == pytest.approx(turn, abs=1e-5)


def test_interpolation_crosses_south_and_the_date_line():
    telemetry, origin = listening(CameraSettings(pitch_deg=0)), (10, 180)
    for time, east, yaw in (0, -5, 175), (0.5, 5, 185):
        messages = world.pose_messages(time, np.array([0, east, -80]), (0, 0, yaw), origin=origin)
        tell(telemetry, messages, time)
    pose = telemetry.pose_at(0.25)
    assert pose.camera == pytest.approx(world.turned(0, 0, 180), abs=1e-5)
    assert world.to_metres(pose.place, origin) == pytest.approx([0, 0], abs=0.02)


SLANT = 50 / world.turned(*BODY)[2, 2]


@pytest.mark.parametrize(
    ("messages", "source", "height"),
    [
        ([], "HOME", 80),
        ([world.terrain_message(HERE, 60)], "TERRAIN", 60),
        ([world.terrain_message(HERE + 900, 60)], "HOME", 80),
        ([world.terrain_message(HERE, 60, spacing=0)], "HOME", 80),
        ([world.terrain_message(HERE, 60), world.range_message(SLANT)], "RANGEFINDER", 50),
        ([world.range_message(SLANT, orientation=0)], "HOME", 80),
        ([world.range_message(200)], "HOME", 80),
    ],
)
def test_the_best_source_of_height_is_used_and_named(messages, source, height):
    pose = flown(lambda _: messages).pose_at(1.9)
    view = Locator(CameraSettings(hfov=60), GeoSettings()).view(pose, world.SHAPE)
    assert (view.source.name, view.height) == (source, pytest.approx(height, abs=0.02))


def test_px4s_height_is_not_believed_before_it_has_a_home():
    telemetry = listening(CameraSettings(), mavlink.MAV_AUTOPILOT_PX4)
    for time in 0, 0.1:
        messages = world.pose_messages(time, HERE)
        messages[1].relative_alt = messages[1].alt
        tell(telemetry, messages, time)
    assert telemetry.pose_at(0.05).heights == {}


@pytest.mark.parametrize(
    "report",
    [
        mavlink.MAVLink_camera_fov_status_message(*[0] * 7, [1, 0, 0, 0], 28.0725, 16),
        mavlink.MAVLink_camera_settings_message(0, 0, 50, 0),
    ],
)
@pytest.mark.parametrize(("follow", "focal"), [(True, 2), (False, 0.5)])
def test_zoom_is_followed_on_request(report, follow, focal):
    camera = {"hfov": 90, "follow_zoom": follow, "max_zoom": 7}
    pose = flown(lambda _: [report], **camera).pose_at(1.9)
    view = Locator(CameraSettings(**camera), GeoSettings()).view(pose, world.SHAPE)
    assert view.lens.focal == pytest.approx([focal] * 2, rel=1e-3)


def test_the_clock_trusts_the_fastest_round_trip_until_the_remote_one_jumps():
    clock = RemoteClock()
    for asked, there, back in (0, 0.3, 0.01), (1, 0.004, 0.004), (2, 0.01, 0.4):
        clock.hear_reply(asked, 500 + asked + there, asked + there + back)
    assert clock.to_remote(3)[0] == pytest.approx(503, abs=1e-3)
    clock.hear_reply(4, 20.01, 4.02)
    assert clock.to_remote(5)[0] == pytest.approx(21, abs=1e-3)


def test_a_damaged_log_keeps_its_sound_records_and_their_times(tmp_path):
    random, data, sound = np.random.default_rng(0), b"", []
    for number in range(600):
        frame = mavlink.MAVLink_system_time_message(0, number).pack(mavlink.MAVLink(None, 1, 1))
        record = bytearray((1_700_000_000_000_000 + number * 50_000).to_bytes(8, "big") + frame)
        if number % 7 == 3:
            record[random.choice([0, 1, 2, 3, *range(8, len(record))])] ^= 0x55
        else:
            sound.append(number)
        data += record
    (tmp_path / "flight.tlog").write_bytes(data + data[:13])
    times, numbers = np.transpose(
        [(t, m.time_boot_ms) for t, m in read_tlog(tmp_path / "flight.tlog")]
    )
    assert numbers.tolist() == sound
    assert times == pytest.approx(numbers * 0.05, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "seconds", "top"), [("copter", 1080, 8), ("vtol-simulated", 205, 60)]
)
def test_real_logs_give_poses(shared, name, seconds, top):
    player = LogPlayer(shared / f"telemetry/{name}.tlog", 0, Telemetry(CameraSettings()))
    poses = [pose for time in range(seconds) if not isinstance(pose := player.pose_at(time), Lack)]
    assert len(poses) > 0.85 * seconds
    assert np.abs(np.array([each.place for each in poses]) - (-35.363, 149.165)).max() < 0.01
    assert top <= max(each.heights[HeightSource.HOME] for each in poses) < 2 * top
