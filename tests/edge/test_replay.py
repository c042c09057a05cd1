"""Replaying a flight, and turning it into a dataset."""

import json
import shutil

import cv2
import numpy as np
import pytest

from edge.bundle import load_bundle
from edge.detector import Detector
from edge.manifest import InputConvention
from edge.recording import topics
from edge.recording.reader import LogReader
from edge.recording.summary import FlightSummary, objects_of
from tests.support import world
from tests.support.logged_flight import Crowd, only_log, sortie, survey_frame
from trainer.data.load import load_dataset

FRAMES = 16


def fly(model, folder, frames="none", rate=None, shed_at=None, **sections):
    """Slowly enough that the recorder keeps every frame."""
    options = {"model": str(model), "min_score": 0.15} | sections.pop("detector", {})
    settings = {"frames": frames, "frame_rate": rate}
    with (
        Detector(**options) as detector,
        sortie(detector, folder, 0.1, settings, detector=options, **sections) as flying,
    ):
        for index in range(FRAMES):
            if index == shed_at:
                detector.shed(1)
            flying.fly(1)
            flying.settle()
    assert flying.flight.atlas.count
    return only_log(folder)


@pytest.fixture(scope="module")
def lossless(small_model, tmp_path_factory):
    return fly(small_model, tmp_path_factory.mktemp("png"), "png")


@pytest.fixture(scope="module")
def plain(small_model, tmp_path_factory):
    return fly(small_model, tmp_path_factory.mktemp("plain"))


def replayed(cli, *arguments):
    return json.loads(cli("replay", *arguments, "--json").out)


@pytest.mark.parametrize(
    ("log", "options"), [("plain", ()), ("lossless", ()), ("lossless", ["--detect"])]
)
def test_a_replay_gives_the_flights_own_results(cli, request, tmp_path, log, options):
    log = request.getfixturevalue(log)
    figures = replayed(cli, log.parent, *options, "--out", tmp_path / "again.jsonl")
    cli("report", log, "--out", tmp_path / "flown.jsonl")
    assert (figures["frames"], figures["identical"]) == (FRAMES, True)
    assert (tmp_path / "again.jsonl").read_text() == (tmp_path / "flown.jsonl").read_text()
    assert json.loads((tmp_path / "again.jsonl").read_text().splitlines()[0])["lat"]


@pytest.mark.parametrize("voting", [{"tta": "flip"}, {"tta": "flip", "over_time": 3}])
def test_voting_and_shed_views_replay_alike(cli, small_model, tmp_path, voting):
    shed_at = None if "over_time" in voting else 8
    log = fly(small_model, tmp_path, "png", shed_at=shed_at, detector=voting)
    assert replayed(cli, log)["identical"]
    assert replayed(cli, log, "--detect")["identical"]


def test_the_lens_travels_in_the_log_and_the_terrain_is_asked_for(cli, small_model, tmp_path):
    lens = {
        "image_width": 416,
        "image_height": 240,
        "camera_matrix": [320, 0, 208, 0, 320, 120, 0, 0, 1],
        "distortion_coefficients": [-0.1, 0, 0, 0],
    }
    (calibration := tmp_path / "lens.json").write_text(json.dumps(lens))
    world.write_geotiff(terrain := tmp_path / "hill.tif", lambda metres: metres[..., 0] / 10)
    camera = {"hfov": None, "calibration": str(calibration), "delay_ms": 40}
    log = fly(small_model, tmp_path / "logs", camera=camera, geo={"elevation": str(terrain)})
    calibration.unlink()
    moved = terrain.rename(tmp_path / "moved.tif")
    assert "--elevation" in cli("replay", log, status=2).err
    assert replayed(cli, log, "--elevation", moved)["identical"]


def test_a_forgotten_lens_is_made_good_and_pictures_follow(cli, small_model, plain, tmp_path):
    log = fly(small_model, tmp_path / "logs", camera={"hfov": None})
    figures = replayed(cli, log, "--hfov", world.HFOV, "--record", tmp_path / "again")
    before, after, right = (
        objects_of([FlightSummary.of(each)]) for each in (log, only_log(tmp_path / "again"), plain)
    )
    assert not figures["identical"]
    assert {each.report.lat for each in before} == {None}
    assert [e.report.lat for e in after] == pytest.approx([e.report.lat for e in right], abs=1e-6)
    assert [each.picture for each in after] == [each.picture for each in right]
    assert [each.report.first_seen for each in after] == [each.report.first_seen for each in right]


def test_another_model_gives_its_own_boxes(cli, small_bundle, lossless, tmp_path):
    small_bundle.changed(input=InputConvention(long_side=320)).save(other := tmp_path / "b.skyspot")
    figures = replayed(cli, lossless, "--model", other, "--record", tmp_path / "again")
    assert (figures["frames"], figures["identical"]) == (FRAMES, False)
    again = only_log(tmp_path / "again")
    logged = [
        topics.DETECTIONS.unpack(e.data) for e in LogReader(again) if e.topic is topics.DETECTIONS
    ]
    with Detector(other) as detector:
        for index, rows in enumerate(logged):
            np.testing.assert_array_equal(rows["xyxy"], detector(survey_frame(index)).xyxy)
    assert len(logged) == FRAMES
    assert replayed(cli, again)["identical"]
    assert replayed(cli, again, "--detect")["identical"]


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("mobilenetv4", "070f10e638dc1f48"),
        ("lean-0.3", "2722724c6bb2db63"),
        ("lean", "eaf8151a99975b24"),
    ],
)
def test_a_flight_of_a_model_that_was_shipped_is_detected_again(cli, tmp_path, name, digest):
    bundle = load_bundle(name)
    assert bundle.file_hash().startswith(digest)
    log = fly(shutil.copy(bundle.path, tmp_path), tmp_path / "flights", "png")
    (tmp_path / bundle.path.name).unlink()
    assert replayed(cli, log, "--detect")["identical"]


def test_thinned_jpeg_frames_still_track(cli, small_model, tmp_path):
    figures = replayed(cli, fly(small_model, tmp_path, "jpeg", rate=3), "--detect")
    assert 4 <= figures["frames"] <= 7
    assert not figures["identical"]
    assert 0 < figures["objects"] <= 1.5 * sum(figures["flown_classes"].values())


def test_a_crowd_and_a_cut_log_replay_alike(cli, small_bundle, tmp_path):
    with Crowd(small_bundle, 900) as detector, sortie(detector, tmp_path) as flying:
        flying.fly(FRAMES, lambda _: cv2.resize(survey_frame(0), (1280, 720)))
    log = only_log(tmp_path)
    assert replayed(cli, log)["identical"]
    log.write_bytes(log.read_bytes()[: log.stat().st_size * 2 // 3])
    figures = replayed(cli, log)
    assert 0 < figures["frames"] <= FRAMES
    assert figures["identical"]


def test_mistakes_get_one_message(cli, small_bundle, plain, tmp_path):
    assert "holds no frames" in cli("replay", plain, "--detect", status=2).err
    assert "holds no frames" in cli("data", "from-log", plain, tmp_path / "set", status=2).err
    assert "another folder" in cli("replay", plain, "--record", plain.parent, status=2).err
    assert "must end in" in cli("replay", plain, "--out", "objects.txt", status=2).err
    assert "no flight log" in cli("replay", tmp_path / "nothing", status=2).err
    assert "holds no flight logs" in cli("replay", tmp_path, status=2).err
    small_bundle.save(model := tmp_path / "gone.skyspot")
    log = fly(model, tmp_path / "logs", "jpeg")
    model.unlink()
    assert "is not here" in cli("replay", log, "--detect", status=2).err


@pytest.mark.parametrize("kind", ["coco", "yolo", "visdrone"])
def test_logged_frames_become_a_model_labelled_dataset(cli, small_model, lossless, tmp_path, kind):
    cli("data", "from-log", lossless.parent, out := tmp_path / "set", "--to", kind, "--every", 0.15)
    audit = json.loads(cli("data", "check", out, "--json").out)
    assert (audit["images"], audit["problems"]) == (FRAMES // 2, [])
    assert (out / "TERMS.txt").read_text().startswith("Model-labelled")
    data = load_dataset(out)
    assert data.splits.keys() == {"train", "val"}
    sample = min(data.samples, key=lambda each: each.path.name)
    np.testing.assert_array_equal(cv2.imread(str(sample.path)), survey_frame(0))
    with Detector(small_model, min_score=0.15) as detector:
        found = detector(survey_frame(0))
    assert data.labels == detector.labels
    np.testing.assert_allclose(sample.boxes, found.xyxy, atol=0.01)
    np.testing.assert_array_equal(sample.class_ids, found.class_ids)


def test_the_dataset_can_be_trained_on(cli, lossless, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    cli("data", "from-log", lossless, "set", "--every", 0)
    quick = "--size", 416, "--crop", 96, "--batch", 2, "--device", "cpu", "--validations", 1
    cli("train", "set", *quick, "--steps", 2)
    assert (tmp_path / "runs/train/last.safetensors").exists()
