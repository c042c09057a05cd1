"""Tracks from boxes, and the flight's objects from tracks."""

import cv2
import numpy as np
import pytest

from edge.camera.source import Capture
from edge.detections import Detections
from edge.geo.locate import Fixes
from edge.geo.pose import Lack
from edge.profile import Profile, TrackingSettings
from edge.sim.scene import looking_down
from edge.survey import Surveyor
from edge.tracking.atlas import CAPACITY, Atlas
from edge.tracking.kinds import Kinds
from edge.tracking.matching import cheapest_pairs, near_pairs
from edge.tracking.thumbnails import thumbnail
from edge.tracking.tracker import Tracker, Tracks
from tests.support import world
from tests.support.data import scene
from tests.support.radio import CAR, LABELS, PERSON
from tests.support.virtual_survey import survey

KINDS, STILL = Kinds(LABELS), np.eye(2, 3)


def boxes(centres, side=12, classes=3, score=0.8):
    centres = np.reshape(centres, (-1, 2)).astype(np.float32)
    each, half = np.ones(len(centres), int), np.reshape(side, (-1, 1)) / 2
    return Detections(np.c_[centres - half, centres + half], each * score, each * classes)


def follow(frames, period=0.1):
    tracker = Tracker(KINDS, TrackingSettings())
    return [tracker.update(found, number * period, STILL) for number, found in enumerate(frames)]


def ids_in(results):
    return {int(each) for tracks in results for each in tracks.ids}


def test_matching_equals_the_plain_way():
    random = np.random.default_rng(0)
    for _ in range(50):
        centres, points = (random.uniform(0, 50, (random.integers(25), 2)) for _ in range(2))
        reaches = random.uniform(0, 15, len(centres))
        gaps, expected = np.linalg.norm(centres[:, None] - points, axis=2), {}
        for pair in sorted(
            np.argwhere(gaps <= reaches[:, None]).tolist(), key=lambda p: gaps[tuple(p)]
        ):
            if pair[0] not in expected and pair[1] not in expected.values():
                expected[pair[0]] = pair[1]
        assert (
            dict(zip(*cheapest_pairs(*near_pairs(centres, reaches, points)), strict=True))
            == expected
        )


def test_ids_hold_while_the_camera_jerks_turns_and_climbs():
    surveyor = Surveyor(Profile(), LABELS, 1280, lambda _: Lack.TELEMETRY)
    random, ids = np.random.default_rng(0), {}
    for number in range(40):
        position = np.array([60 + 2 * number, 65]) + random.uniform(-0.7, 0.7, 2)
        view = looking_down(position, number * 0.04, 16 - number * 0.08, (1280, 720))
        centres = scene().outlines.mean(axis=1) @ view[:, :2].T + view[:, 2]
        inside = np.flatnonzero(((centres > 0) & (centres < (1280, 720))).all(axis=1))
        found = boxes(centres[inside], side=10)
        capture = Capture(scene().photograph(view, 1280, 720), number, number / 10)
        sight = surveyor.observe(capture, found)
        for object_id, box in zip(sight.ids, sight.found.xyxy, strict=True):
            (row,) = np.flatnonzero((found.xyxy == box).all(axis=1))
            ids.setdefault(inside[row], set()).add(object_id)
    assert len(ids) > 15
    assert sum(map(len, ids.values())) == len(ids) == surveyor.atlas.count


def test_fast_boxes_keep_their_ids_as_they_cross():
    results = follow(boxes([(30 * n, 100), (615 - 30 * n, 108)]) for n in range(20))
    assert [each.ids.tolist() for each in results[2:]] == [[1, 2]] * 18


@pytest.mark.parametrize(("gap", "ids"), [(10, {1}), (20, {1, 2})])
def test_a_track_outlasts_a_short_gap(gap, ids):
    assert ids_in(follow(boxes([] if 8 <= n < 8 + gap else [9 * n, 50]) for n in range(40))) == ids


def test_a_slow_detector_still_confirms_and_a_flicker_does_not():
    assert ids_in(follow([boxes([50, 50])] * 4, period=2)) == {1}
    assert not ids_in(follow([boxes([50, 50])] * 2 + [boxes([])] * 5))


def test_class_and_score_settle():
    classes, scores = [4, 3, 3, 3, 4], [0.5, 0.9, 0.7, 0.6, 0.8]
    last = follow(boxes([50, 50], 30, *each) for each in zip(classes, scores, strict=True))[-1]
    assert (KINDS.names[last.kinds[0]], last.scores[0]) == ("car", pytest.approx(0.7))


def test_pedestrian_and_people_are_one_and_a_rider_is_not_the_bicycle():
    twice = follow([boxes([(50, 50), (51, 52)], [16, 10], np.array([0, 1]))] * 5)
    assert ids_in(twice) == ids_in(follow(boxes([50, 50], classes=n % 2) for n in range(6))) == {1}
    rider = follow([boxes([(50, 50)] * 2, classes=np.array([1, 2]))] * 3)[-1]
    assert [KINDS.names[each] for each in rider.kinds] == ["person", "bicycle"]


def see(atlas, time, tracks, metres, kind=PERSON, error=5.0, born=None):
    ones = np.ones(len(tracks))
    xyxy, born = np.outer(ones, [0, 0, 9, 9]), time if born is None else born
    seen = Tracks(np.array(tracks), xyxy, (ones * kind).astype(int), ones, ones, ones * born)
    places = np.array([world.to_place(np.array(each, float)) for each in metres])
    return atlas.update(
        seen, Fixes(places, ones, ones * error, ones / 10), 0, time, world.SHAPE
    ).tolist()


def test_a_later_pass_finds_the_same_still_objects():
    atlas = Atlas(KINDS, 8)
    assert see(atlas, 0, [1, 2], [(0, 0), (0, 6)]) == [1, 2]
    assert see(atlas, 60, [3, 4, 5], [(2, 7), (2, 1), (40, 0)]) == [2, 1, 3]
    assert see(atlas, 61, [4, 6], [(2, 1), (1, 1)]) == [1, 4]  # two at once are two
    assert see(atlas, 120, [7], [(40, 0)], kind=CAR) == [5]
    assert atlas.objects[1][["first", "last"]].item() == (0, 61)


def test_the_best_fix_is_kept_unless_the_object_moves():
    atlas = Atlas(KINDS, 8)
    see(atlas, 0, [1], [(0, 0)], error=4)
    see(atlas, 1, [1], [(3, 0)], error=9)
    assert world.to_metres(atlas.objects["place"][1]) == pytest.approx([0, 0], abs=0.01)
    see(atlas, 2, [1], [(30, 0)], error=9)
    assert world.to_metres(atlas.objects["place"][1]) == pytest.approx([30, 0], abs=0.01)
    assert see(atlas, 60, [2], [(30, 0)]) == [2]  # what drove past is not what stands there now


def test_a_full_atlas_begins_a_new_run():
    atlas = Atlas(KINDS, 8)
    run, atlas.count = atlas.run, CAPACITY - 1
    assert (see(atlas, 0, [1], [(0, 0)]), atlas.run != run) == ([1], True)


def test_thumbnails_fit_their_size_wherever_the_box_lies():
    random = np.random.default_rng(0)
    noise = random.integers(256, size=(90, 160, 4), dtype=np.uint8)
    for corners in np.sort(random.uniform(0, (160, 90), (20, 2, 2)), axis=1):
        jpeg = thumbnail(noise, corners.ravel())
        assert len(jpeg) <= 1560
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).shape == (72, 72, 3)


@pytest.mark.parametrize(("level", "black"), [(5, True), (60, False)])
def test_a_black_picture_is_noticed(level, black):
    surveyor = Surveyor(Profile(), LABELS, 1280, lambda _: Lack.TELEMETRY)
    capture = Capture(np.full((360, 640, 3), level, np.uint8), 0, 0)
    assert surveyor.observe(capture, Detections.empty()).black == black


def test_a_survey_over_real_images_reports_nearly_all_once(shared):
    totals = survey(sorted((shared / "visdrone/val/images").glob("*.jpg"))[::16], gps_error=1.5)
    assert totals["objects"] > 150
    assert max(totals["missed"], totals["twice"]) < 0.1 * totals["objects"]
