"""From a network's raw outputs to detections."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array
from edge.boxes import areas, greedy_leaders, group_means, overlapping_pairs
from edge.detections import MAX_DETECTIONS, Detections
from edge.inference.fit import Fit
from edge.inference.grid import MAX_LOG_SIZE, PRIOR_STRIDES, Grid

Outputs = Mapping[str, Array]

MAX_CELLS = 3840  # TensorRT's TopK limit, kept on every back end so that they agree
MERGE_IOU = 0.55
EVALUATION_SCORE = 0.01
BOX_UNIT = 32  # imported graphs give boxes in this many pixels, so one tolerance suits all offsets


class Candidates(NamedTuple):
    """The cells of one image that may hold an object."""

    cells: Array  # K indices into the grid
    logits: Array  # K × classes
    offsets: Array  # K × (Δx, Δy, log w, log h)


def logit(score: float) -> float:
    score = min(max(score, 1e-9), 1 - 1e-9)
    return math.log(score / (1 - score))


def select(outputs: Outputs, min_score: float) -> Candidates:
    """The best cells of the first image, from dense outputs or an engine's own selection."""
    floor = logit(min_score)
    if "cells" in outputs:
        rows = _rows_above(outputs["logits"][0], floor)
        return Candidates(*(outputs[name][0].take(rows, axis=0) for name in Candidates._fields))
    parts, start = [], 0
    for level in range(len(outputs) // 2):
        logits, offsets = outputs[f"logits{level}"][0], outputs[f"offsets{level}"][0]
        rows = _rows_above(logits, floor)
        parts.append((rows + start, logits.take(rows, axis=0), offsets.take(rows, axis=0)))
        start += len(logits)
    found = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    if len(found.cells) <= MAX_CELLS:
        return found
    best = np.argpartition(-found.logits.max(axis=1), MAX_CELLS)[:MAX_CELLS]
    return Candidates(*(array[best] for array in found))


def _rows_above(logits: Array, floor: float) -> Array:
    # One flat comparison is ten times faster than a maximum over the short class axis,
    # and OpenCV finds a few among many faster than NumPy does.
    hits = cv2.findNonZero((logits >= floor).view(np.uint8).reshape(1, -1))
    if hits is None:
        return np.empty(0, int)
    rows = hits.reshape(-1, 2)[:, 0].astype(int) // logits.shape[1]
    is_new = np.ones(len(rows), bool)
    is_new[1:] = rows[1:] != rows[:-1]
    return rows[is_new]


def decode_boxes(grid: Grid, cells: Array, offsets: Array) -> Array:
    """The Offset-Head's (Δx, Δy, log w, log h), in cell widths, as xyxy input pixels."""
    size = grid.cell_sizes.take(cells, axis=0)
    centres = grid.centres.take(cells, axis=0) + offsets[:, :2] * size
    half = np.exp(np.minimum(offsets[:, 2:], MAX_LOG_SIZE)) * (size * (PRIOR_STRIDES / 2))
    return np.concatenate([centres - half, centres + half], axis=1)


def decode(outputs: Outputs, grid: Grid, fit: Fit, min_score: float) -> Detections:
    """Merge the cells that see one object, and return the objects in frame pixels."""
    cells, offsets, scores, class_ids = _ranked(outputs, min_score)
    return _in_frame(
        merge_duplicates(Detections(decode_boxes(grid, cells, offsets), scores, class_ids)), fit
    )


def decode_imported(outputs: Outputs, suppression: float, fit: Fit, min_score: float) -> Detections:
    """Plain suppression with no averaging, as the model's own library does it."""
    _, boxes, scores, class_ids = _ranked(outputs, min_score)
    found = Detections(boxes * BOX_UNIT, scores, class_ids)
    return _in_frame(found[_leaders(found, suppression) == np.arange(len(found))], fit)


def _ranked(outputs: Outputs, min_score: float) -> tuple[Array, Array, Array, Array]:
    """The cell, offsets, score and class of each score that is high enough, best first."""
    cells, logits, offsets = select(outputs, min_score)
    rows, class_ids = np.nonzero(logits >= logit(min_score))
    scores = 1 / (1 + np.exp(-logits[rows, class_ids]))
    order = np.argsort(-scores, kind="stable")[: 2 * MAX_CELLS]
    rows = rows[order]
    return cells[rows], offsets.take(rows, axis=0), scores[order], class_ids[order].astype(np.int32)


def _in_frame(found: Detections, fit: Fit) -> Detections:
    found = Detections(fit.to_frame(found.xyxy), found.scores, found.class_ids)
    return found[np.flatnonzero(areas(found.xyxy) > 0)[:MAX_DETECTIONS]]


def _leaders(found: Detections, min_iou: float) -> Array:
    better, worse, _ = overlapping_pairs(found.xyxy, min_iou, found.class_ids)
    return greedy_leaders(len(found), better, worse)


def merge_duplicates(found: Detections) -> Detections:
    """Greedy suppression within each class; a survivor moves to the mean of those it absorbs."""
    leaders = _leaders(found, MERGE_IOU)
    kept = np.flatnonzero(leaders == np.arange(len(found)))
    merged = group_means(found.xyxy, leaders, found.scores**2)[kept]
    return Detections(merged, found.scores[kept], found.class_ids[kept])
