"""Scoring a network on validation images, and choosing its threshold there."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import nn

from edge.detections import Detections
from edge.images import read_image
from trainer.checkpoint import Header
from trainer.data.dataset import Sample
from trainer.evaluation.coco import score_coco
from trainer.evaluation.matching import rank
from trainer.evaluation.working_point import choose_working_point
from trainer.predict import predict
from trainer.training.hardware import Hardware

MAX_IMAGES = 1000


class Validation(NamedTuple):
    ap: float
    header: Header  # with the accuracy and the working point that were found
    samples: Sequence[Sample]
    found: list[Detections]


def validate(
    network: nn.Module, header: Header, val: Sequence[Sample], hardware: Hardware
) -> Validation:
    samples, class_count = val[:: -(-len(val) // MAX_IMAGES)], len(header.spec.labels)
    found = [predict(network, header.spec, read_image(each.path), hardware) for each in samples]
    scores = score_coco(samples, found, class_count)
    point = choose_working_point(rank(samples, found, class_count))
    header = header.model_copy(update={"accuracy": scores.summary(), "working_point": point})
    return Validation(scores.ap, header, samples, found)
