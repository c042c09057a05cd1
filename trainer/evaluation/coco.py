"""COCO AP, through faster-coco-eval: classes weigh equally and ignored regions are background."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from edge.arrays import Array
from edge.detections import Detections
from trainer.data.dataset import Sample

DETECTION_CAP = 500
SIZES = ("small", "medium", "large")  # under 32², under 96², and larger, in image pixels


@dataclass(frozen=True)
class CocoScores:
    # IoU threshold × recall step × class × (all, small, medium, large); -1 where no label exists
    precision: Array

    def summary(self) -> dict[str, float | None]:
        overall = self.precision[..., 0]
        figures = {
            "AP": _percent(overall),
            "AP50": _percent(overall[0]),
            "AP75": _percent(overall[5]),
        }
        for index, size in enumerate(SIZES, 1):
            figures[f"AP_{size}"] = _percent(self.precision[..., index])
        return figures

    def of_classes(self, class_ids: list[int]) -> "CocoScores":
        return CocoScores(self.precision[:, :, class_ids])

    @property
    def ap(self) -> float:
        return self.summary()["AP"] or 0.0


def _percent(precision: Array) -> float | None:
    measured = precision[precision >= 0]
    return float(measured.mean() * 100) if measured.size else None


def score_coco(
    samples: Sequence[Sample], found: Sequence[Detections], class_count: int
) -> CocoScores:
    capped = [each[np.argsort(-each.scores, kind="stable")[:DETECTION_CAP]] for each in found]
    labelled = [Detections(s.boxes, np.ones(len(s.boxes)), s.class_ids) for s in samples]
    # The library wants a dict for each box. One class at a time takes a third of the memory.
    by_class = [
        _precision(
            *([each[each.class_ids == class_id] for each in side] for side in (labelled, capped))
        )
        for class_id in range(class_count)
    ]
    return CocoScores(np.concatenate(by_class, axis=2))


def _precision(labelled: Sequence[Detections], found: Sequence[Detections]) -> Array:
    evaluation = COCOeval_faster(_as_coco(labelled), _as_coco(found), "bbox", print_function=_quiet)
    evaluation.params.maxDets = [DETECTION_CAP]
    evaluation.evaluate()
    evaluation.accumulate()
    return np.asarray(evaluation.eval["precision"])[..., 0]


def _quiet(*_: Any) -> None:
    pass


def _as_coco(images: Sequence[Detections]) -> COCO:
    annotations: list[dict[str, Any]] = []
    for image_id, each in enumerate(images, 1):
        for (left, top, right, bottom), score in zip(
            each.xyxy.tolist(), each.scores.tolist(), strict=True
        ):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": 1,
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "score": score,
                    "iscrowd": 0,
                }
            )
    return COCO(
        {
            "images": [{"id": index + 1} for index in range(len(images))],
            "categories": [{"id": 1}],
            "annotations": annotations,
        },
        print_function=_quiet,
    )
