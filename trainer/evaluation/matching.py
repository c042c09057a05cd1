"""Matching detections to labels, and the curves that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Array
from edge.boxes import iou
from edge.detections import Detections
from trainer.data.dataset import Sample


def match(found: Detections, boxes: Array, class_ids: Array | None, thresholds: Array) -> Array:
    """Thresholds × detections: the label that each takes, or -1. Without `class_ids`, any class.

    In falling score, each takes the free label of highest IoU; on a tie, the later one.
    """
    overlap = iou(found.xyxy[:, None].astype(float), boxes[None].astype(float))
    if class_ids is not None:
        overlap *= found.class_ids[:, None] == class_ids
    matches = np.full((len(thresholds), len(found)), -1)
    free = np.ones((len(thresholds), len(boxes)), bool)
    order = np.argsort(-found.scores, kind="stable")
    for index in order[(overlap >= thresholds.min()).any(axis=1)[order]]:
        open_overlap = overlap[index] * free
        best = len(boxes) - 1 - open_overlap[:, ::-1].argmax(axis=1)
        hit = np.flatnonzero(open_overlap.max(axis=1) >= thresholds)
        matches[hit, index] = best[hit]
        free[hit, best[hit]] = False
    return matches


def all_point_ap(hits: Array, label_count: int) -> Array:
    """The area under the precision envelope. The last axis of `hits` is in falling score."""
    precision = hits.cumsum(axis=-1) / np.arange(1, hits.shape[-1] + 1)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    return (envelope * hits).sum(axis=-1) / max(label_count, 1)


@dataclass(frozen=True)
class Ranking:
    """The detections of a whole split in falling score, judged at IoU 0.5."""

    scores: Array
    class_ids: Array
    hits: Array
    label_counts: Array  # by class

    def of_class(self, class_id: int) -> "Ranking":
        own = self.class_ids == class_id
        return Ranking(
            self.scores[own], self.class_ids[own], self.hits[own], self.label_counts[[class_id]]
        )

    @property
    def precision(self) -> Array:
        return self.hits.cumsum() / np.arange(1, len(self.hits) + 1)

    @property
    def recall(self) -> Array:
        return self.hits.cumsum() / max(self.label_counts.sum(), 1)

    def at(self, threshold: float) -> tuple[float, float]:
        """Precision and recall, in percent, of the detections that reach `threshold`."""
        hits = self.hits[self.scores >= threshold]
        return 100 * hits.sum() / max(len(hits), 1), 100 * hits.sum() / max(
            self.label_counts.sum(), 1
        )


def rank(samples: Sequence[Sample], found: Sequence[Detections], class_count: int) -> Ranking:
    half = np.array([0.5])
    pairs = zip(samples, found, strict=True)
    hits = np.concatenate([match(each, s.boxes, s.class_ids, half)[0] >= 0 for s, each in pairs])
    scores = np.concatenate([each.scores for each in found])
    class_ids = np.concatenate([each.class_ids for each in found])
    counts = np.bincount(np.concatenate([s.class_ids for s in samples]), minlength=class_count)
    order = np.argsort(-scores, kind="stable")
    return Ranking(scores[order], class_ids[order], hits[order], counts)
