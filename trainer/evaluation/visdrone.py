"""The official VisDrone protocol, reimplemented from its description."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Array
from edge.detections import Detections
from trainer.data.dataset import Sample
from trainer.evaluation.matching import all_point_ap, match

THRESHOLDS = np.arange(10, 20) / 20
CAPS = (1, 10, 100, 500)


def _whole_pixels(xyxy: Array) -> Array:
    """Left, top, width and height as the toolkit has them: rounded half up, and at least 1."""
    sizes = np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1).astype(float)
    return np.maximum(np.floor(sizes.round(3) + 0.5), 1).astype(int)


class IgnoredArea:
    """The union of an image's ignored regions."""

    def __init__(self, sample: Sample) -> None:
        self._sums: Array | None = None
        if len(sample.ignored):
            mask = np.zeros((sample.height, sample.width), np.uint8)
            # The toolkit counts from 1 and includes both ends.
            for left, top, width, height in _whole_pixels(sample.ignored).tolist():
                mask[top - 1 : top + height, left - 1 : left + width] = 1
            self._sums = cv2.integral(mask)

    def spares(self, xyxy: Array) -> Array:
        """Which boxes have under half of their pixels in the area."""
        if (sums := self._sums) is None:
            return np.ones(len(xyxy), bool)
        x, y, width, height = _whole_pixels(xyxy).T
        left, right = np.minimum([x, x + width], sums.shape[1] - 1)
        top, bottom = np.minimum([y, y + height], sums.shape[0] - 1)
        covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return covered / (width * height) < 0.5


def score_visdrone(
    samples: Sequence[Sample], found: Sequence[Detections], class_count: int
) -> tuple[dict[str, float], list[float | None]]:
    """AP and AR in percent, and each class's AP. A class weighs as many as the images with it."""
    label_counts, weights = np.zeros(class_count, int), np.zeros(class_count)
    parts = []
    for sample, detections in zip(samples, found, strict=True):
        area = IgnoredArea(sample)
        scored = area.spares(sample.boxes)
        counts = np.bincount(sample.class_ids[scored], minlength=class_count)
        label_counts += counts
        weights += counts > 0
        kept = detections[area.spares(detections.xyxy)][: CAPS[-1]]
        hit = match(kept, sample.boxes[scored], sample.class_ids[scored], THRESHOLDS) >= 0
        parts.append((kept.scores, kept.class_ids, np.arange(len(kept)), hit))
    scores, class_ids, places, hits = (
        np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)
    )

    weights /= max(weights.sum(), 1)
    order = np.argsort(-scores, kind="stable")
    ap, recall = np.zeros(len(THRESHOLDS)), dict.fromkeys(CAPS, 0.0)
    by_class: list[float | None] = [None] * class_count
    for class_id in np.flatnonzero(weights):
        own, share = order[class_ids[order] == class_id], 100 * weights[class_id]
        own_ap = all_point_ap(hits[:, own], label_counts[class_id])
        ap += share * own_ap
        by_class[class_id] = 100 * float(own_ap.mean())
        for cap in CAPS:
            recall[cap] += (
                share * hits[:, own[places[own] < cap]].sum(1).mean() / label_counts[class_id]
            )
    figures = {"AP": ap.mean(), "AP50": ap[0], "AP75": ap[5]} | {
        f"AR{cap}": recall[cap] for cap in CAPS
    }
    return {name: float(value) for name, value in figures.items()}, by_class
