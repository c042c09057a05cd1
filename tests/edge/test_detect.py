import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from edge import Detections, Detector
from edge.errors import UserError
from edge.inference import cpu
from tests.support.data import view_of_traffic, write_video
from tests.support.parts import cpu_precision
from trainer.evaluation.matching import match


@pytest.fixture(scope="module")
def detector():
    return Detector(backend="openvino")


@pytest.mark.parametrize(
    ("size", "scale"), [((1280, 720), 19), ((3840, 2160), 57), ((800, 600), 12), ((720, 1280), 19)]
)
def test_the_shipped_model_finds_rendered_objects_in_any_shape_of_frame(size, scale):
    detector = Detector(backend="openvino", min_score=0.25)
    hits = labels = 0
    for index in range(3):
        frame, truth = view_of_traffic(index, size, scale)
        found = detector(frame)
        hits, labels = (
            hits + (match(found, truth.xyxy, truth.class_ids, np.array([0.5])) >= 0).sum(),
            labels + len(truth),
        )
    assert detector.backend.precision == cpu_precision()
    assert hits >= 0.8 * labels > 5


def test_detections_own_their_arrays_and_come_best_first(detector):
    first = detector(view_of_traffic(0, (1280, 720), 19)[0])
    boxes = first.xyxy.copy()
    assert not len(detector(np.zeros((720, 1280, 3), np.uint8)))
    np.testing.assert_array_equal(first.xyxy, boxes)
    assert isinstance(first, Detections)
    assert (np.diff(first.scores) <= 0).all()
    assert first.scores.min() >= detector.min_score


def test_bf16_finds_the_same_objects_or_is_refused():
    if "BF16" not in cpu._core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        with pytest.raises(UserError, match="no BF16"):
            Detector(backend="openvino", precision="bf16")
        return
    frame = view_of_traffic(0, (1280, 720), 19)[0]
    exact = Detector(backend="openvino", precision="fp32")(frame)
    rounded = Detector(backend="openvino", precision="bf16", min_score=0.3)(frame)
    assert len(exact)
    assert (match(exact, rounded.xyxy, rounded.class_ids, np.array([0.8])) >= 0).all()
    assert 1e-5 < abs(exact.scores[0] - rounded.scores[0]) < 0.05


def test_bgrx_grey_and_strided_frames_are_taken(detector):
    grey = cv2.cvtColor(view_of_traffic(0, (1280, 720), 19)[0], cv2.COLOR_BGR2GRAY)
    plain = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    for frame in (
        grey,
        cv2.cvtColor(grey, cv2.COLOR_GRAY2BGRA),
        plain[..., ::-1],
        np.asfortranarray(plain),
    ):
        np.testing.assert_array_equal(detector(frame).xyxy, detector(plain).xyxy)
    assert len(detector(plain))


@pytest.mark.parametrize(
    "frame",
    [
        None,
        "a.jpg",
        np.zeros((9, 9, 3)),
        np.zeros((3, 9, 9), np.uint8),
        np.zeros((0, 9, 3), np.uint8),
    ],
)
def test_a_wrong_frame_is_named(detector, frame):
    with pytest.raises(UserError, match="A frame must be"):
        detector(frame)


def test_detect_reads_folders_and_videos_in_order(cli, small_model, tmp_path):
    frame, truth = view_of_traffic(0, (832, 480), 26)
    (folder := tmp_path / "полёт 1").mkdir()
    for name in "f10.JPG", "f2.png":
        (folder / name).write_bytes(cv2.imencode(name[-4:].lower(), frame)[1].tobytes())
    write_video(folder / "g.avi", [frame] * 2)
    lines = [
        json.loads(line) for line in cli("detect", folder, "--model", small_model).out.splitlines()
    ]
    assert [(line["source"][len(str(folder)) + 1 :], line["frame"]) for line in lines] == [
        ("f2.png", 0),
        ("f10.JPG", 0),
        ("g.avi", 0),
        ("g.avi", 1),
    ]
    for line in lines:
        assert set(line["detections"][0]) == {"label", "score", "xyxy"}
        assert (
            min(np.abs(truth.xyxy - each["xyxy"]).max(axis=1).min() for each in line["detections"])
            < 5
        )


def test_a_bad_file_is_named_and_costs_no_other_result(cli, small_model, tmp_path):
    cv2.imwrite(str(tmp_path / "b.png"), view_of_traffic()[0])
    (tmp_path / "a.jpg").write_text("not a picture")
    (out := tmp_path / "out.jsonl").write_text("earlier\n")
    assert (
        "a.jpg"
        in cli("detect", tmp_path / "a.jpg", "--model", small_model, "--out", out, status=2).err
    )
    assert out.read_text() == "earlier\n"
    assert "a.jpg" in cli("detect", tmp_path, "--model", small_model, "--out", out, status=2).err
    assert json.loads(out.read_text())["source"].endswith("b.png")


def test_openvinos_converter_is_left_unloaded_but_still_serves_other_code():
    code = """
import sys, types, edge
edge.Detector(backend="openvino")
assert "openvino.tools.ovc" not in sys.modules
sys.modules["openvino.tools.ovc"] = types.SimpleNamespace(convert_model=print)
sys.modules["openvino"].convert_model("model", end="!")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "model!"
