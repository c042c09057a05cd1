"""A split with its detections, and every figure that follows from the two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edge.ahead import ahead
from edge.arrays import Array, Frame
from edge.console import with_progress
from edge.detections import Detections
from edge.detector import Detector
from edge.errors import UserError
from edge.images import read_image
from edge.inference.decode import EVALUATION_SCORE, merge_duplicates
from edge.labels import map_labels
from edge.voting.vote import Poll
from trainer.data.dataset import Sample
from trainer.evaluation.coco import score_coco
from trainer.evaluation.matching import Ranking, all_point_ap, match, rank
from trainer.evaluation.visdrone import IgnoredArea, score_visdrone


def label_mapping(detector: Detector, labels: Sequence[str]) -> list[int]:
    mapping = map_labels(detector.labels, labels)
    if max(mapping) < 0:
        raise UserError(
            f"The model's classes ({', '.join(detector.labels)}) match none of the dataset's "
            f"({', '.join(labels)}). Train on this dataset first."
        )
    return mapping


def by_shape(samples: Sequence[Sample]) -> list[Sample]:
    """Equal shapes together, so that each input shape is compiled once."""
    return sorted(samples, key=lambda sample: sample.width / sample.height)


def counted(
    poll: Poll, count: Callable[[Poll, float], Detections], mapping: Sequence[int], floor: float
) -> Detections:
    """What would be reported with `floor` as the lowest score, under the dataset's classes."""
    heard = [
        [each._replace(found=each.found[each.found.scores >= floor]) for each in views]
        for views in poll
    ]
    found, shared = count(heard, floor).relabelled(mapping), [each for each in mapping if each >= 0]
    return found if len(set(shared)) == len(shared) else merge_duplicates(found)


def evaluate_detector(
    detector: Detector, samples: Sequence[Sample], labels: Sequence[str], threshold: float
) -> "Evaluation":
    mapping, ordered = label_mapping(detector, labels), by_shape(samples)
    frames = with_progress(read_ahead(ordered), "Detecting", len(ordered))
    results = [
        [counted(poll, detector.count, mapping, floor) for floor in (EVALUATION_SCORE, threshold)]
        for poll in detector.polls(frames, min(EVALUATION_SCORE, threshold))
    ]
    found, working = zip(*results, strict=True)
    return Evaluation(ordered, found, labels, threshold, working)


def read_ahead(samples: Sequence[Sample]) -> Iterator[Frame]:
    return (each.result() for each in ahead(read_image, (sample.path for sample in samples)))


@dataclass(frozen=True)
class Evaluation:
    samples: Sequence[Sample]
    found: Sequence[Detections]
    labels: Sequence[str]
    threshold: float
    # What is reported at the threshold. After a vote, that is not just the best part of `found`.
    working: Sequence[Detections] | None = None

    def of_classes(self, class_ids: Sequence[int]) -> "Evaluation":
        kept = sorted(set(class_ids))
        mapping = [kept.index(each) if each in kept else -1 for each in range(len(self.labels))]
        return Evaluation(
            [each.relabelled(mapping) for each in self.samples],
            [each.relabelled(mapping) for each in self.found],
            [self.labels[each] for each in kept],
            self.threshold,
            [each.relabelled(mapping) for each in self.reported],
        )

    @cached_property
    def reported(self) -> Sequence[Detections]:
        return self.working or [each[each.scores >= self.threshold] for each in self.found]

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self.samples, self.found, len(self.labels))

    @cached_property
    def confident(self) -> list[Detections]:
        """Those at the working threshold, outside ignored regions."""
        return [
            each[IgnoredArea(s).spares(each.xyxy)]
            for s, each in zip(self.samples, self.reported, strict=True)
        ]

    @cached_property
    def confusions(self) -> list[Array]:
        """For each image, (true class, given class) pairs. The class after the last is "none"."""
        none, images = len(self.labels), []
        for sample, found in zip(self.samples, self.confident, strict=True):
            (taken,) = match(found, sample.boxes, None, np.array([0.5]))
            missed = np.delete(sample.class_ids, taken[taken >= 0])
            true = np.concatenate([np.append(sample.class_ids, none)[taken], missed])
            images.append(
                np.column_stack([true, np.append(found.class_ids, np.full(len(missed), none))])
            )
        return images

    @cached_property
    def confusion_matrix(self) -> Array:
        matrix = np.zeros((len(self.labels) + 1,) * 2, int)
        np.add.at(matrix, tuple(np.concatenate(self.confusions).T), 1)
        return matrix

    @cached_property
    def figures(self) -> dict[str, Any]:
        """All in percent. None stands where there is no label to score against."""
        coco = score_coco(self.samples, self.found, len(self.labels))
        official, by_class = score_visdrone(self.samples, self.found, len(self.labels))
        classes = {}
        for class_id, label in enumerate(self.labels):
            own = self.ranking.of_class(class_id)
            count = int(own.label_counts.sum())
            voc = 100 * float(all_point_ap(own.hits, count)) if count else None
            classes[label] = (
                {"boxes": count}
                | coco.of_classes([class_id]).summary()
                | {"VOC_AP": voc, "VisDrone_AP": by_class[class_id]}
            )
        scored = [each["VOC_AP"] for each in classes.values() if each["VOC_AP"] is not None]
        precision, recall = rank(self.samples, self.reported, len(self.labels)).at(0)
        located = self.confusion_matrix[:-1, :-1]
        return {
            "images": len(self.samples),
            "visdrone": official,
            "coco": coco.summary(),
            "auair": {"mAP": sum(scored) / len(scored) if scored else None},
            "classes": classes,
            "working_point": {
                "threshold": self.threshold,
                "precision": precision,
                "recall": recall,
                "wrongly_labelled": 100 * (located.sum() - located.trace()) / max(located.sum(), 1),
            },
        }


def figure_tables(figures: dict[str, Any]) -> dict[str, list[list[str]]]:
    """The figures as titled tables of text, each with its headings as the first row."""

    def text(value: float | None) -> str:
        return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.2f}"

    def one_row(values: dict[str, Any]) -> list[list[str]]:
        return [[name.replace("_", " ") for name in values], list(map(text, values.values()))]

    columns = ("boxes", "AP", "AP50", "AP_small", "AP_medium", "AP_large", "VOC_AP", "VisDrone_AP")
    by_class = [
        [label, *(text(row[name]) for name in columns)] for label, row in figures["classes"].items()
    ]
    return {
        "Official VisDrone protocol": one_row(figures["visdrone"]),
        "COCO, 500 detections an image": one_row(figures["coco"]),
        "AU-AIR protocol (VOC, IoU 0.5)": one_row(figures["auair"]),
        "At the working threshold": one_row(figures["working_point"]),
        "By class (COCO, unless named)": [
            ["class", *(name.replace("_", " ") for name in columns)],
            *by_class,
        ],
    }
