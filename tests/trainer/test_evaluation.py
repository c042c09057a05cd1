import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.data import detections
from trainer.data.dataset import Sample
from trainer.evaluation.evaluation import Evaluation
from trainer.evaluation.matching import Ranking
from trainer.evaluation.report import render_report
from trainer.evaluation.visdrone import score_visdrone
from trainer.evaluation.working_point import choose_working_point


def sample(*rows, path=Path("a.jpg"), **regions):
    truth = detections(*((*box, 1, class_id) for *box, class_id in rows))
    return Sample(
        path,
        400,
        200,
        truth.xyxy,
        truth.class_ids,
        **{k: np.array([v], np.float32) for k, v in regions.items()},
    )


def test_the_official_toolkits_figures(cli, shared):
    figures = json.loads(
        cli(
            "eval", shared / "visdrone/val", "--detections", shared / "scoring/detections", "--json"
        ).out
    )
    for protocol, expected in json.loads((shared / "scoring/expected.json").read_text()).items():
        assert {name: figures[protocol][name] for name in expected} == pytest.approx(
            expected, abs=0.01
        )


def test_the_shipped_model_has_its_accuracy_in_int8(cli, shared):
    int8, fp32 = (
        json.loads(cli("eval", shared / "visdrone/val", "--precision", each, "--json").out)["coco"][
            "AP"
        ]
        for each in ("int8", "fp32")
    )
    assert int8 >= 18
    assert fp32 - int8 <= 0.3


def test_ignored_regions_excuse_a_detection_and_others_do_not():
    found = [detections((100, 100, 120, 120, 0.9, 0), (10, 10, 30, 30, 0.8, 0))]
    region = (90, 90, 130, 130)
    assert score_visdrone([sample((10, 10, 30, 30, 0), ignored=region)], found, 1)[1] == [100]
    assert score_visdrone([sample((10, 10, 30, 30, 0), others=region)], found, 1)[1] == [50]


def test_the_official_mean_weighs_classes_by_their_images():
    samples = [sample((0, 0, 9, 9, 0))] * 3 + [sample((0, 0, 9, 9, 1))]
    figures = Evaluation(
        samples, [detections((0, 0, 9, 9, 0.9, 0))] * 3 + [detections()], "ab", 0.5
    ).figures
    assert (
        figures["visdrone"]["AP"],
        figures["coco"]["AP"],
        figures["auair"]["mAP"],
    ) == pytest.approx((75, 50, 50))


def test_no_detections_score_zero():
    figures = Evaluation([sample((0, 0, 9, 9, 0))], [detections()], "ab", 0.5).figures
    assert (figures["visdrone"]["AP"], figures["coco"]["AP"], figures["classes"]["b"]["AP"]) == (
        0,
        0,
        None,
    )


def test_confusions_and_a_report_that_keeps_labels_as_text(rendered_dataset):
    truth = sample(
        (0, 0, 9, 9, 0),
        (20, 0, 29, 9, 0),
        (40, 0, 49, 9, 1),
        path=rendered_dataset / "train/images/0.jpg",
    )
    found = detections(
        (0, 0, 9, 9, 0.9, 0), (20, 0, 29, 9, 0.9, 1), (70, 0, 79, 9, 0.9, 1), (40, 0, 49, 9, 0.1, 1)
    )
    evaluation = Evaluation([truth], [found], ("<script>", "$\\bad{$"), 0.5)
    assert evaluation.confusion_matrix.tolist() == [[1, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert evaluation.figures["working_point"]["wrongly_labelled"] == 50
    page = render_report(evaluation, "<b>")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert page.count('src="data:image/') == page.count("src=") == 4


def test_a_bad_detection_row_stops_the_score(cli, rendered_dataset, tmp_path):
    (tmp_path / "16.txt").write_text("1,2,3,4,0.5,4,-1,-1\n1,2,3,4,0.5,40,-1,-1\n")
    assert "16.txt:2" in cli("eval", rendered_dataset, "--detections", tmp_path, status=2).err


def test_calibrated_scores_are_the_chance_of_being_right():
    random = np.random.default_rng(0)
    logits = np.sort(random.uniform(-3, 3, 20_000))[::-1]
    chance, scores = 1 / (1 + np.exp(-(2 * logits + 1))), 1 / (1 + np.exp(-logits))
    hits = random.random(len(logits)) < chance
    point = choose_working_point(
        Ranking(scores, np.zeros(len(hits), int), hits, np.array([hits.sum()]))
    )
    np.testing.assert_allclose(point.calibrated(scores), chance, atol=0.03)
    assert 0.5 < point.threshold < 0.9
