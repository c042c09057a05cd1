"""What stock ground stations and the autopilot get from the drone."""

import re

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.ground.view import render
from edge.mavlink.health import Health
from edge.mavlink.link import heartbeat
from edge.profile import AlertSettings, VideoSettings
from tests.support import world
from tests.support.radio import CAR, PERSON, Rig

ACCEPTED, UNSUPPORTED, FAILED = 0, 3, 4
IMAGE, GEO = "CAMERA_TRACKING_IMAGE_STATUS", "CAMERA_TRACKING_GEO_STATUS"


@pytest.fixture
def rig():
    with Rig() as rig:
        rig.run(4)
        yield rig


def command(rig, number, *values, component=100, wait=1.0):
    """The results that come back."""
    began, values = rig.now + 0.01, [*values, *[0] * 7][:7]
    rig.tell(mavlink.MAVLink_command_long_message(1, component, number, 0, *values), 255, 190)
    rig.run(wait)
    acks = rig.sent("COMMAND_ACK", began)
    assert all((a.command, a.target_system, a.target_component) == (number, 255, 190) for a in acks)
    return [each.result for each in acks]


def texts(rig, since=0):
    assert all(each.severity <= 5 for each in rig.sent("STATUSTEXT"))
    return [each.text for each in rig.sent("STATUSTEXT", since)]


def asked_for(rig, since=0):
    return [int(each.param1) for each in rig.sent("COMMAND_LONG", since)]


def test_it_takes_the_vehicles_id_and_a_free_camera_id():
    with Rig() as rig:
        rig.flying = False
        rig.tell(world.autopilot_heartbeat(), 9)
        for system, component in (9, 100), (8, 101):
            rig.tell(heartbeat(mavlink.MAV_TYPE_CAMERA), system, component)
        rig.run(2)
        rig.tell(rig.sent("HEARTBEAT")[0], 9, 101)  # its own, echoed
        rig.run(2)
        assert {(m.get_srcSystem(), m.get_srcComponent()) for _, m in rig.left_drone} == {(9, 101)}
        rig.tell(heartbeat(mavlink.MAV_TYPE_CAMERA), 9, 101)
        rig.run(2)
        assert rig.sent("HEARTBEAT")[-1].get_srcComponent() == 102


def test_telemetry_is_asked_for_again_only_when_it_falls_short(rig):
    assert {2, 30, 33, 24, 132, 136, 242, 285} == set(asked_for(rig))
    assert rig.telemetry.clock.trips >= 2
    rig.run(20)
    assert asked_for(rig, rig.now - 20) == []
    rig.flying = False
    rig.run(10)
    assert set(asked_for(rig, rig.now - 10)) == {30, 33, 24}
    assert rig.onboard.requests.slow["ATTITUDE"] == 0


def test_a_reboot_brings_the_requests_again(rig):
    rig.flying = False
    rig.tell(mavlink.MAVLink_attitude_message(900, *[0] * 6))
    rig.run(1.5)
    assert len(asked_for(rig, rig.now - 1.5)) == 8


@pytest.mark.parametrize(
    ("url", "kind", "uri"),
    [
        ("rtp://127.0.0.1:5600", 1, "5600"),
        ("rtsp://pilot:secret@127.0.0.1:8554/sky", 0, "rtsp://127.0.0.1:8554/sky"),
    ],
)
def test_information_and_the_streams_address(url, kind, uri):
    with Rig(video=VideoSettings(stream=url)) as rig:
        rig.run(4)
        for request in (512, 259), (521,), (512, 269), (2504,), (512, 270), (2505,):
            assert command(rig, *request) == [ACCEPTED]
    assert [each.flags for each in rig.sent("CAMERA_INFORMATION")] == [256 + 512 + 1024 + 2048] * 2
    streams = rig.sent("VIDEO_STREAM_INFORMATION")
    assert [(s.stream_id, s.type, s.uri, s.resolution_h) for s in streams] == [
        (1, kind, uri, 960)
    ] * 2
    assert len(rig.sent("VIDEO_STREAM_STATUS")) == 2


def test_other_commands_are_refused_promptly_on_a_full_link(rig):
    rig.find([CAR] * 300)
    rig.run(3)
    for request in (512, 260), (512, 269), (522,), (2000,), (511, 30, 1000), (512, np.nan):
        assert command(rig, *request, wait=0.4) == [UNSUPPORTED]
    assert command(rig, 400, 1, component=0) == command(rig, 512, 259, component=1) == []


def test_a_flood_of_commands_leaves_room_for_objects(rig):
    rig.find([CAR] * 50)
    for _ in range(250):
        command(rig, 512, 259, wait=0.04)
    assert len(rig.situation.finds) == 50
    assert rig.busiest_second() <= 500


@pytest.mark.parametrize("choice", [(2004, 0.52, 0.5, 0), (2005, 0.6, 0.6, 0.4, 0.4)])
def test_choosing_an_object_streams_its_status_until_stop(rig, choice):
    rig.find([CAR, CAR], [(10, 10), (-20, 30)])
    rig.boxes = {1: (100, 100, 140, 130), 2: (608, 342, 672, 378)}
    rig.run(1)
    assert command(rig, 2004, 0.9, 0.9, 0.01) == command(rig, 2004, np.nan, 0, 0) == [FAILED]
    assert not rig.sent(IMAGE) + rig.sent(GEO)
    assert command(rig, *choice) == [ACCEPTED]
    image, geo = rig.sent(IMAGE)[-1], rig.sent(GEO)[-1]
    assert (image.tracking_status, image.target_data, geo.tracking_status) == (1, 4, 1)
    assert (image.rec_top_x, image.rec_bottom_y) == pytest.approx((0.475, 0.525))
    assert world.to_metres((geo.lat / 1e7, geo.lon / 1e7)) == pytest.approx((-20, 30), abs=0.02)

    assert command(rig, 511, 276, -1) == [ACCEPTED]
    rig.boxes = {}
    rig.run(3)
    assert (rig.sent(IMAGE)[-1].tracking_status, rig.sent(GEO, rig.now - 3)) == (2, [])
    assert command(rig, 2010) == [ACCEPTED]
    rig.run(2)
    assert not rig.sent(IMAGE, rig.now - 2)


def test_alerts_are_for_people_away_from_the_launch_point_once_each(rig):
    rig.tell(world.home_message())
    rig.find([PERSON, PERSON, CAR], [(5, 5), (-20, 10), (200, 0)])
    rig.run(6)
    assert texts(rig) == ["Skyspot ready"]
    rig.find([PERSON], [(300, 100)])
    rig.run(1)
    rig.find([PERSON] * 3)
    rig.run(3)
    (alert,) = texts(rig)[1:]
    place = re.fullmatch(r"Person 4 at (\S+),(\S+) \+-5m", alert).groups()
    assert world.to_metres(np.array(place, float)) == pytest.approx((300, 100), abs=0.7)
    rig.run(20)
    assert [each[-7:] for each in texts(rig)[2:]] == ["+2 more"]


@pytest.mark.parametrize(
    ("classes", "alerts"), [("Car, bus", 1), (("pedestrian",), 1), ("none", 0)]
)
def test_alert_classes(classes, alerts):
    with Rig(alerts=AlertSettings(classes=classes)) as rig:
        rig.find([PERSON, CAR])
        rig.run(3)
    assert sum(each.endswith("+-5m") for each in texts(rig)) == alerts


def test_health_alerts(rig):
    for change in {"has_frames": 0}, {"has_frames": 1}, {"black": 1}, {"black": 0}, {"height": 150}:
        vars(rig).update(change)
        rig.run(6)
    rig.run(10)
    assert [each.removeprefix("Skyspot ") for each in texts(rig)] == [
        "ready",
        "blind: no frames",
        "recovered",
        "blind: black picture",
        "recovered",
        "too high to see a person",
    ]


def test_a_hung_detector_and_a_camera_that_never_starts_are_told_apart():
    health = Health(0)
    assert [health.status(now, 0).state for now in (5, 30)] == ["starting", "stalled"]
    health.note(None, 30)
    assert health.status(30, 0).state == "no frames"


def news(rig):
    return rig.situation.current_drones()[0].news()


def test_a_fault_is_spoken_once_and_shown_until_it_ends_even_by_a_late_station(rig):
    rig.events.report("log", f"disk f\x1bull{'é' * 60}. The remedy stays on board.")
    rig.run(2)
    rig.restart_ground()
    rig.run(60)
    assert news(rig) == [(f"log: disk f?ull{'é' * 34}", True)]
    assert "log: disk f?ull" in str(render(rig.situation).renderables)
    rig.events.recover("log", "recording again")
    rig.run(4)
    assert news(rig) == [("log: recording again", False)]
    assert [each[:17] for each in texts(rig)[1:]] == ["Skyspot log: disk", "Skyspot log: reco"]
    rig.run(30)
    assert news(rig) == []


def test_a_storm_of_faults_leaves_room_for_objects(rig):
    rig.find([CAR] * 200)
    for turn in range(100):
        for part in "camera", "log", "deadline", "board":
            rig.events.report(part, f"{turn:<80}", is_fault=turn % 2)
        rig.run(0.2)
    assert len(rig.situation.finds) == 200
    assert len(news(rig)) == 4
    assert rig.busiest_second() <= 500


def test_an_autopilot_that_was_long_away_is_asked_at_once_on_its_first_heartbeat(rig):
    rig.flying = False
    rig.run(100)
    assert texts(rig)[1:] == ["Skyspot autopilot: silent"]
    rig.tell(world.autopilot_heartbeat())
    rig.run(1.5)
    assert {30, 33, 24} <= set(asked_for(rig, rig.now - 1.5))
