import cv2
import numpy as np
import pytest

from edge.boxes import greedy_leaders, iou, overlapping_pairs
from edge.inference.decode import MAX_CELLS, decode, merge_duplicates, select
from edge.inference.fit import Fit, View, input_shape
from edge.inference.grid import Level, make_grid
from edge.inference.resize import resize_into
from tests.support.data import detections, random_boxes

LEVELS = (Level(8, 2), Level(16))


@pytest.mark.parametrize("seed", range(20))
def test_pairs_and_suppression_equal_the_plain_loops(seed):
    random = np.random.default_rng(seed)
    boxes, threshold = random_boxes(random, random.integers(0, 150), 80), random.uniform(0, 0.6)
    class_ids = random.integers(0, 1 + seed % 3, len(boxes))
    overlap = iou(boxes[:, None], boxes) * (class_ids[:, None] == class_ids)
    better, worse, _ = overlapping_pairs(boxes, threshold, class_ids)
    assert sorted(zip(better, worse, strict=True)) == list(
        zip(*np.nonzero(np.triu(overlap > threshold, 1)), strict=True)
    )
    leaders = []
    for index in range(len(boxes)):
        leaders.append(
            next((kept for kept in sorted(set(leaders)) if overlap[kept, index] > threshold), index)
        )
    assert greedy_leaders(len(boxes), better, worse).tolist() == leaders


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ((1080, 1920), (736, 1280)),
        ((2160, 3840), (736, 1280)),
        ((480, 640), (960, 1280)),
        ((1920, 1080), (1280, 736)),
        ((1, 9000), (32, 1280)),
    ],
)
def test_the_input_wastes_under_one_stride_of_padding(frame, expected):
    assert input_shape(frame, 1280) == expected


@pytest.mark.parametrize("seed", range(30))
def test_a_painted_box_maps_back_to_where_it_was(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(100, 500, 2).tolist()
    box = np.round(
        random.uniform((0.3, 0.3, 0.55, 0.55), (0.45, 0.45, 0.7, 0.7))
        * (width, height, width, height)
    ).astype(int)
    frame = np.zeros((height, width, random.choice([3, 4])), np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = 255
    view = View(
        tuple(random.uniform((0, 0, 0.75, 0.75), (0.25, 0.25, 1, 1))),
        *random.choice([True, False], 2).tolist(),
    )
    fit = Fit((height, width), input_shape(view.shape((height, width)), 640), view)
    canvas = np.empty((*fit.input, 3), np.uint8)
    fit.paint(frame, canvas)
    rows, columns = np.nonzero(canvas[..., 0] > 128)
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32)
    np.testing.assert_allclose(fit.to_frame(seen)[0], box, atol=0.55)


def blank_outputs(shape):
    counts = [each.size for each in make_grid(LEVELS, shape).index_maps]
    return {f"logits{i}": np.full((1, n, 3), -20, np.float32) for i, n in enumerate(counts)} | {
        f"offsets{i}": np.zeros((1, n, 4), np.float32) for i, n in enumerate(counts)
    }


def test_a_cell_decodes_to_its_box_in_frame_pixels():
    outputs = blank_outputs((64, 128))
    # Row 2, column 5 of the stride-8 map, lower left sub-cell: its centre is (42, 22).
    cell = (2 * 16 + 5) * 4 + 2
    outputs["logits0"][0, cell, 1], outputs["offsets0"][0, cell] = 0, (0.5, -1, 0, np.log(0.5))
    found = decode(outputs, make_grid(LEVELS, (64, 128)), Fit((120, 256), (64, 128)), 0.3)
    np.testing.assert_allclose(found.xyxy, [[72, 28, 104, 44]], atol=1e-3)
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([0.5], [1])


def test_a_box_in_the_padding_is_dropped():
    outputs = blank_outputs((64, 128))
    outputs["logits0"][0, -1, 0] = 5
    assert not len(decode(outputs, make_grid(LEVELS, (64, 128)), Fit((40, 128), (64, 128)), 0.3))


def test_selection_keeps_the_best_cells():
    outputs = blank_outputs((512, 512))
    outputs["logits0"][0, :, 2] = np.arange(128 * 128) / 1e4
    assert sorted(select(outputs, 0.1).cells) == list(range(128 * 128 - MAX_CELLS, 128 * 128))


def test_duplicates_merge_by_score_and_neighbours_stay():
    merged = merge_duplicates(
        detections((0, 0, 10, 10, 0.8, 0), (1, 0, 11, 10, 0.4, 0), (6, 0, 16, 10, 0.3, 0))
    )
    np.testing.assert_allclose(merged.xyxy[:, 0], [0.2, 6], atol=1e-5)


@pytest.mark.parametrize("rows", [1080, 722, 721, 400])
def test_scaling_in_halves_gives_opencvs_pixels(monkeypatch, rows):
    source = np.random.default_rng(0).integers(0, 256, (rows, 96, 3), np.uint8)
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 1)
    resize_into(source, target := np.zeros((720, 64, 3), np.uint8))
    assert np.abs(target.astype(int) - cv2.resize(source, (64, 720))).max() <= 1
