"""Objects and thumbnails from the drone to the ground, over a lossy serial link."""

import numpy as np
import pytest

from edge.mavlink import outbox, packets
from edge.profile import LinkSettings
from tests.support import world
from tests.support.radio import CAR, PERSON, STEP, Rig, delivered_in_time, records_a_second


def ids_sent(rig, since=0):
    heard = (packets.from_message(each)[1] for each in rig.sent("TUNNEL", since))
    return [r.object_id for each in heard if type(each) is packets.Objects for r in each.records]


def test_99_of_100_arrive_in_15_seconds_at_20_percent_loss_within_the_budget():
    counts, busiest = np.transpose([delivered_in_time(seed) for seed in range(10)])
    assert counts.mean() >= 99
    assert busiest.max() <= 500


def test_24_located_objects_a_second_fit():
    assert records_a_second() >= 24


@pytest.mark.parametrize("trouble", ["blackout", "late start"])
def test_all_arrive_in_the_end_with_their_names_places_and_times(trouble):
    with Rig(loss=1 if trouble == "blackout" else 0.2) as rig:
        found_at, metres = rig.situation.unix_now(), rig.find([PERSON] * 20 + [CAR] * 80)
        rig.run(120 if trouble == "blackout" else 30)
        if trouble == "late start":
            found_at = -30
            rig.restart_ground(receive_only=True)
            found_at += rig.situation.unix_now()
            rig.left_ground.clear()
        rig.loss = 0.2
        rig.run(40)
    reports = rig.situation.reports()
    assert [each.label for each in reports] == ["person"] * 20 + ["car"] * 80
    assert world.to_metres([(r.lat, r.lon) for r in reports]) == pytest.approx(metres, abs=0.15)
    assert [each.first_seen for each in reports] == pytest.approx([found_at] * 100, abs=2)
    assert bool(rig.left_ground) == (trouble == "blackout")


def test_new_objects_go_first_and_people_most_often():
    with Rig() as rig:
        rig.find([CAR] * 150 + [PERSON] * 7)
        rig.run(60)
        assert set(ids_sent(rig)[:7]) == set(range(151, 158))
        repeats = np.bincount(ids_sent(rig, rig.now - 25))
        assert repeats[151:].min() > repeats[1:151].max() > 0
        rig.find([CAR])
        began = rig.now
        rig.run(1)
        assert ids_sent(rig, began + 0.01)[0] == 158


def test_objects_far_apart_travel_in_packets_of_their_own():
    with Rig() as rig:
        metres = rig.find([CAR] * 3, [(0, 0), (20_000, 0), (0, -9000)])
        rig.run(4)
    places = [(each.lat, each.lon) for each in rig.situation.reports()]
    assert world.to_metres(places) == pytest.approx(metres, abs=0.2)


def test_repeats_are_no_news_and_a_restart_is_not_the_old_run():
    with Rig() as rig:
        rig.find([CAR])
        rig.run(5)
        revision = rig.situation.finds[1].revision
        rig.run(60)
        assert rig.situation.finds[1].revision == revision
        rig.restart_drone(["boat"])
        rig.find([0])
        rig.run(4)
    assert [(r.track, r.label) for r in rig.situation.reports()] == [(1, "car"), (100_001, "boat")]
    assert [each.run for each in rig.situation.current_drones()] == [rig.atlas.run]


def test_a_thumbnail_arrives_through_loss_within_the_budget():
    with Rig(loss=0.2) as rig:
        rig.find([CAR] * 60)
        rig.atlas.thumbnails[3] = jpeg = rig.random.bytes(1500)
        rig.run(15)
        finds = rig.situation.finds[3], rig.situation.finds[4]
        for find in finds:
            rig.situation.ask_for_thumbnail(find)
        rig.run(30)
        assert [(f.download.state, f.download.jpeg) for f in finds] == [
            ("ready", jpeg),
            ("none", b""),
        ]
        assert rig.busiest_second() <= 500
        rig.loss = 1
        rig.situation.ask_for_thumbnail(finds[0])
        rig.run(25)
        assert finds[0].download.state == "failed"


@pytest.mark.parametrize(("ground_key", "count"), [(b"\x11" * 32, 1), (b"\x22" * 32, 0)])
def test_a_signed_link(tmp_path, ground_key, count):
    (tmp_path / "key").write_text("11" * 32)
    with Rig(ground_key=ground_key, mavlink=LinkSettings(signing_key=str(tmp_path / "key"))) as rig:
        rig.find([CAR])
        rig.run(3)
    assert len(rig.situation.finds) == count
    assert rig.telemetry.autopilot is None  # it does not sign


def test_nothing_seen_blind_and_dead_look_different_and_only_seeing_covers_ground():
    def after(seconds):
        rig.run(seconds)
        (drone,) = rig.situation.current_drones()
        return drone.describe(rig.now), drone.warning(rig.now), bool(drone.status.footprint)

    with Rig() as rig:
        assert after(4) == ("detecting, nothing in view", "", True)
        rig.height = 150
        assert after(3)[1:] == ("Too high to see a person", False)
        rig.height, rig.black = 60, True
        assert after(4) == ("blind: black picture", "", False)
        rig.black = rig.has_frames = False
        assert after(4) == ("blind: no frames", "", False)
        rig.has_frames, rig.flying = True, False
        assert after(3)[1:] == ("No positions: the telemetry is stale", False)
        rig.loss = 1
        assert after(5)[0].startswith("link lost or detector dead")


def test_late_in_a_long_flight_all_objects_still_take_turns_and_news_goes_first(monkeypatch):
    monkeypatch.setattr(outbox, "SHORTLIST", 50)
    with Rig() as rig:
        rig.find([CAR] * 300)
        rig.run(20)
        rig.restart_ground()
        rig.run(3.3)
        rig.find([PERSON])
        rig.run(0.4)
        assert 301 in rig.situation.finds
        rig.run(20)
        assert len(rig.situation.finds) == 301


def test_on_a_fast_link_news_leaves_at_once_and_repeats_in_few_bursts():
    with Rig(mavlink=LinkSettings(budget=20_000)) as rig:
        rig.run(2)
        for _ in range(20):
            rig.find([CAR] * 5)
            rig.run(STEP)
            assert rig.atlas.count in ids_sent(rig, rig.now)
            rig.run(2 * STEP)
        rig.run(2)
        began = rig.now + STEP / 2
        rig.run(5)
        bursts = {
            time
            for time, each in rig.left_drone
            if time > began and type((packets.from_message(each) or [None])[-1]) is packets.Objects
        }
        assert len(bursts) <= 25
        assert set(np.bincount(ids_sent(rig, began), minlength=101)[1:]) <= {4, 5}

        rig.find([CAR] * 600)
        rig.run(4)
        for _ in range(60):  # among full bursts of repeats
            rig.find([PERSON])
            rig.run(STEP)
            assert rig.atlas.count in ids_sent(rig, rig.now)
