import json

import cv2
import numpy as np
import pytest

from edge import Detections, Detector
from edge.boxes import iou, overlapping_pairs
from edge.errors import UserError
from edge.inference.fit import Fit, input_shape
from edge.motion import CameraMotion, move_boxes
from edge.voting.over_time import RecentFrames
from edge.voting.techniques import TECHNIQUES
from edge.voting.views import parse_views, tiles
from edge.voting.vote import RULES, Ballot, open_region, vote
from tests.support.data import detections, random_boxes, view_of_traffic, write_video
from trainer.data.load import load_dataset
from trainer.evaluation.matching import match

BOX = (10, 10, 30, 30)


def seen(technique, frame):
    changed = technique.apply(frame)
    fit = Fit(
        changed.shape[:2],
        input_shape(technique.view.shape(changed.shape[:2]), int(1600 * technique.view.zoom)),
        technique.view,
    )
    return fit, fit.canvas(changed)


MOVING = {
    name: each
    for name, each in (TECHNIQUES | tiles(2)).items()
    if not each.view.tones and (not each.paint or name == "elastic")
}


@pytest.mark.parametrize("name", MOVING)
def test_each_geometric_view_maps_a_painted_box_back(name):
    frame, box = np.zeros((300, 400, 3), np.uint8), [182, 136, 218, 160]
    frame[box[1] : box[3], box[0] : box[2]] = 255
    fit, canvas = seen(MOVING[name], frame)
    rows, columns = np.nonzero(canvas[..., 0] > 130)
    found = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32)
    np.testing.assert_allclose(
        MOVING[name].restore(fit.to_frame(found), (300, 400))[0], box, atol=0.6
    )


def test_every_technique_changes_the_picture_in_its_own_way():
    frame = view_of_traffic(size=(96, 64))[0]
    pictures = {name: seen(each, frame)[1].tobytes() for name, each in TECHNIQUES.items()}
    # A half turn is both flips, and the paper lists the box blur under two names.
    assert len(set(pictures.values())) == len(TECHNIQUES) - 2 == 34
    with_alpha = cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA)
    assert all(
        seen(each, with_alpha)[1].tobytes() == pictures[name]
        for name, each in TECHNIQUES.items()
        if not each.warp
    )


def test_raising_the_hue_does_not_overflow():
    magenta = np.full((4, 4, 3), (20, 0, 255), np.uint8)
    assert cv2.cvtColor(TECHNIQUES["raiseHue"].apply(magenta), cv2.COLOR_BGR2HSV)[0, 0, 0] >= 177


def test_views_as_people_type_them():
    assert list(parse_views("Flip; raise_blue HFLIP+hvflip,rotation180")) == [
        "none",
        "hflip",
        "raiseBlue",
        "hvflip",
    ]
    assert len(parse_views("color")) == 5
    assert (
        len({each.view.shape((2160, 3841)) for each in list(parse_views("tiles3").values())[1:]})
        == 1
    )
    with pytest.raises(UserError, match="Did you mean 'blurGau'"):
        parse_views("blurgauss")


@pytest.mark.parametrize(
    ("voters", "votes", "passing"),
    [(2, 1, 1), (2, 2, 3), (3, 1, 1), (3, 2, 2), (4, 2, 1), (4, 3, 2), (4, 4, 3)],
)
def test_the_three_rules(voters, votes, passing):
    ballots = [
        Ballot(detections((*BOX, 0.8, 0)) if index < votes else detections())
        for index in range(voters)
    ]
    assert [len(vote(ballots, rule)) for rule in RULES] == [1] * passing + [0] * (3 - passing)


def test_boxes_fuse_by_score_and_remember_their_voters():
    ballots = [
        detections((10, 10, 30, 30, 0.9, 0)),
        detections((*BOX, 0.9, 1)),
        detections((14, 10, 34, 30, 0.3, 0)),
    ]
    found = vote(list(map(Ballot, ballots)), "consensus", floor=0.15)
    np.testing.assert_allclose([*found.xyxy[0], *found.scores], [11, 10, 31, 30, 0.45], atol=1e-5)
    assert found.voters.tolist() == [0b101]


def test_one_voter_cannot_vote_twice():
    twice = Ballot(detections((*BOX, 0.9, 0), (11, 10, 31, 30, 0.9, 0)))
    assert not len(vote([twice, Ballot(detections())], "unanimous"))
    assert len(vote([twice, Ballot(detections((*BOX, 0.9, 0)))], "unanimous")) == 1


def test_a_dense_crowd_stays_separate():
    crowd = [(4 * place, 0, 4 * place + 20, 40) for place in range(30)]
    random = np.random.default_rng(0)
    ballots = [
        Ballot(
            detections(*((*box + random.normal(0, 0.2, 4), random.random(), 0) for box in crowd))
        )
        for _ in range(4)
    ]
    np.testing.assert_allclose(
        np.sort(vote(ballots, "unanimous").xyxy[:, 0]), np.arange(30) * 4, atol=0.6
    )


@pytest.mark.parametrize("seed", range(15))
def test_the_order_of_voters_and_boxes_changes_nothing(seed):
    random = np.random.default_rng(seed)
    objects, founds = random_boxes(random, 60, 100), []
    for _ in range(5):
        boxes = (objects + random.normal(0, 0.4, objects.shape))[random.random(60) < 0.7].astype(
            np.float32
        )
        founds.append(
            Detections(
                boxes,
                random.integers(1, 5, len(boxes)) / np.float32(5),
                random.integers(0, 2, len(boxes)),
            )
        )
    shuffled = [
        founds[index][random.permutation(len(founds[index]))] for index in random.permutation(5)
    ]
    first, second = (vote(list(map(Ballot, each)), "affirmative") for each in (founds, shuffled))
    np.testing.assert_array_equal(first.xyxy, second.xyxy)
    np.testing.assert_array_equal(first.scores, second.scores)
    assert sum(each.bit_count() for each in first.voters.tolist()) == sum(map(len, founds))


def test_only_those_that_could_see_an_object_count():
    saw = Ballot(detections((*BOX, 0.8, 1)))
    elsewhere = Ballot(detections(), open_region(np.array([50, 0, 100, 100]), 100, 100))
    knows_other_classes = Ballot(detections(), classes=np.array([True, False]))
    assert vote([saw, elsewhere, knows_other_classes], "unanimous").scores.tolist() == [
        np.float32(0.8)
    ]
    assert not len(
        vote(
            [saw, Ballot(detections(), open_region(np.array([0, 0, 50, 100]), 100, 100))],
            "unanimous",
        )
    )


def test_a_box_cut_by_a_tile_gives_way_to_a_whole_one():
    tile = Ballot(
        detections((40, 10, 50, 30, 0.9, 0), (44, 60, 50, 70, 0.9, 0)),
        open_region(np.array([0, 0, 50, 100]), 100, 100),
    )
    found = vote([tile, Ballot(detections((40, 10, 70, 30, 0.6, 0)))], "affirmative")
    assert sorted(found.xyxy.round().tolist()) == [[40, 10, 70, 30], [44, 60, 50, 70]]


@pytest.mark.parametrize(
    "views", ["flip", "light", "colour", "tiles", "rotation90,rotation10,translation"]
)
def test_views_agree_on_rendered_objects(small_model, views):
    detector = Detector(small_model, tta=views, vote="consensus", min_score=0.2)
    hits, votes = [], []
    for index in range(8):
        frame, truth = view_of_traffic(index, (832, 480), 24)
        found = detector(frame)
        hits += list(match(truth, found.xyxy, None, np.array([0.5]))[0] >= 0)
        votes += [each.bit_count() for each in found.voters.tolist()]
        assert not len(overlapping_pairs(found.xyxy, 0.7, found.class_ids)[0])
    assert sum(hits) >= 0.7 * len(hits) > 7
    assert max(votes) > 1


def test_two_levels_each_have_their_rule_and_write_voc(cli, small_bundle, small_model, tmp_path):
    # The second model calls cars boats, so it knows no cars and the first knows no boats.
    labels = tuple("boat" if each == "car" else each for each in small_bundle.manifest.labels)
    small_bundle.changed(labels=labels).save(other := tmp_path / "other.skyspot")
    cv2.imwrite(str(tmp_path / "a.png"), view_of_traffic(0, (832, 480), 26)[0])
    options = (
        "--model",
        small_model,
        "--model",
        other,
        "--tta",
        "flip",
        "--vote",
        "unanimous",
        "--model-vote",
        "unanimous",
    )
    rows = json.loads(cli("detect", tmp_path / "a.png", *options, "--voc", tmp_path).out)[
        "detections"
    ]
    voters = {row["label"]: row["voters"] for row in rows}
    assert (voters.pop("car"), voters.pop("boat")) == (["1:none", "1:hflip"], ["2:none", "2:hflip"])
    assert all(len(each) == 4 for each in voters.values())
    np.testing.assert_allclose(
        load_dataset(tmp_path).samples[0].boxes, [row["xyxy"] for row in rows], atol=0.6
    )
    assert "already holds XML" in cli("detect", tmp_path / "a.png", "--voc", tmp_path, status=2).err


def drifting(count):
    """Frames of a camera that shifts and turns, each with its matrix from the first."""
    first = view_of_traffic(0, (640, 360), 10)[0]
    for step in range(count):
        matrix = cv2.getRotationMatrix2D((320, 180), step, 1) + np.array(
            [[0, 0, 14 * step], [0, 0, -9 * step]]
        )
        yield cv2.warpAffine(first, matrix, (640, 360), borderMode=cv2.BORDER_REFLECT), matrix


def test_camera_motion_is_found_to_a_pixel():
    motion, boxes = CameraMotion(), random_boxes(np.random.default_rng(0), 20, 340)
    (first, _), (second, truth) = drifting(2)
    assert motion(first) is None
    assert np.abs(move_boxes(boxes, motion(second)) - move_boxes(boxes, truth)).max() < 1
    assert motion(first[:100]) is None


def test_over_time_a_steady_object_stays_and_a_flicker_goes():
    recent, steady = RecentFrames(3, "affirmative", 0.5), detections((300, 200, 308, 210, 0.6, 0))
    for step, (frame, matrix) in enumerate(drifting(5)):
        (box,) = move_boxes(steady.xyxy, matrix)
        found = recent.vote(
            frame, Ballot(detections((*box, 0.6, 0), *[(200, 100, 220, 120, 0.9, 0)] * (step == 3)))
        )
        assert found.xyxy.tolist() == [box.tolist()]
    assert iou(box, steady.xyxy[0]) == 0


def test_over_time_costs_one_view_a_frame_and_starts_afresh_for_each_video(
    cli, small_model, tmp_path
):
    video = write_video(tmp_path / "a.avi", [view_of_traffic(0, (832, 480), 26)[0]] * 2)
    lines = cli(
        "detect", video, video, "--model", small_model, "--tta", "flip", "--over-time", 3
    ).out.splitlines()
    assert [json.loads(line)["detections"][0]["voters"] for line in lines] == [
        ["none"],
        ["none", "hflip"],
    ] * 2


def test_the_sweep_gives_what_eval_gives(cli, rendered_dataset, small_model, tmp_path):
    common = (
        rendered_dataset,
        "--model",
        small_model,
        "--tta",
        "flip",
        "--vote",
        "unanimous",
        "--json",
    )
    plain, flipped = json.loads(
        cli("sweep", common[0], "--tta", "none", *common[1:], "--plot", tmp_path / "s.png").out
    )["trials"]
    alone = json.loads(cli("eval", *common).out)
    assert (flipped["coco"], flipped["working_point"]) == (alone["coco"], alone["working_point"])
    assert plain["coco"] != flipped["coco"]
    assert cv2.imread(str(tmp_path / "s.png")).std() > 5
