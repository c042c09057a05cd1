"""Geometry of xyxy boxes, with no Python loop per box."""

import numpy as np

from edge.arrays import Array

CLASS_SPACING = 1e7  # wider than any frame, and exact to a thousandth of a pixel in float64


def areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Array, second: Array) -> Array:
    """Shared area, broadcast over the leading axes."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union, broadcast over the leading axes."""
    shared = intersection(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, 1e-9)


def overlapping_pairs(
    boxes: Array, min_iou: float, class_ids: Array | None = None
) -> tuple[Array, Array, Array]:
    """Every pair whose IoU exceeds `min_iou`: the lower index, the higher index and the IoU.

    A sweep along x keeps the work close to the number of true neighbours. With `class_ids`, each
    class lies in a stretch of its own, so only boxes of one class meet.
    """
    left = boxes[:, 0] + (np.zeros(1) if class_ids is None else class_ids * CLASS_SPACING)
    order = left.argsort()
    left, edges = left[order], boxes.T.take(order, axis=1)
    # A box that starts further right than this cannot cover enough of the earlier one.
    reach = left + (1 - min_iou) * (edges[2] - edges[0])
    position = np.arange(len(boxes))
    counts = np.maximum(left.searchsorted(reach, side="right") - position - 1, 0)
    first = position.repeat(counts)
    second = np.arange(len(first)) - (counts.cumsum() - counts - position - 1).repeat(counts)
    top, bottom = edges[1], edges[3]
    is_apart = (top[second] >= bottom.repeat(counts)) | (top.repeat(counts) >= bottom[second])
    (level,) = (~is_apart).nonzero()
    first, second = first[level], second[level]
    overlap = iou(edges.take(first, axis=1).T, edges.take(second, axis=1).T)
    (close,) = (overlap > min_iou).nonzero()
    first, second = order[first[close]], order[second[close]]
    return np.minimum(first, second), np.maximum(first, second), overlap[close]


def greedy_leaders(count: int, better: Array, worse: Array) -> Array:
    """For boxes ranked best first, the box that greedy suppression merges each one into.

    `better` and `worse` list the pairs that conflict. A survivor leads itself.
    """
    alive = np.ones(count, bool)
    while True:
        # Each round settles at least one more link of every chain of conflicts.
        survivors = np.ones(count, bool)
        survivors[worse[alive[better]]] = False
        if survivors.tobytes() == alive.tobytes():
            break
        alive = survivors
    leaders = np.arange(count)
    live = alive[better]
    np.minimum.at(leaders, worse[live], better[live])
    return leaders


def group_means(boxes: Array, groups: Array, weights: Array) -> Array:
    """Row g is the weighted mean of the boxes whose group is g."""
    sums = np.stack([np.bincount(groups, weights * edge) for edge in boxes.T], axis=1)
    return (sums / np.maximum(np.bincount(groups, weights), 1e-30)[:, None]).astype(np.float32)
