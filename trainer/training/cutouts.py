"""Large, clear people of the training images, cut free of their background."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.boxes import areas, intersection
from edge.console import with_progress
from edge.images import read_image
from trainer.data.dataset import Sample

MIN_HEIGHT, MAX_HEIGHT = 44, 160
MAX_CUTOUTS, CUTOUTS_AN_IMAGE = 3000, 24
MARGIN = 0.15  # of the height: the ground round the box, from which GrabCut learns its colours
FILLED_SHARE = (0.33, 0.78)  # of the box. Outside it, GrabCut has lost limbs or kept ground.
MIN_SPAN = 0.85


class Cutout(NamedTuple):
    pixels: Frame  # the box's, so that the labeller's box still holds
    alpha: Array


def cut_out_people(samples: Sequence[Sample], class_id: int) -> list[Cutout]:
    """Shortest first."""
    wanted, count = [], 0
    for sample in samples:
        if count < MAX_CUTOUTS and len(boxes := _standing_alone(sample, class_id)):
            wanted.append((sample, boxes))
            count += len(boxes)

    def cut_all(job: tuple[Sample, Array]) -> list[Cutout | None]:
        image = read_image(job[0].path)
        return [_cut(image, box) for box in job[1]]

    with ThreadPoolExecutor() as threads:
        found = with_progress(threads.map(cut_all, wanted), "Cutting out people", len(wanted))
        return sorted((each for cuts in found for each in cuts if each), key=lambda c: len(c.alpha))


def _standing_alone(sample: Sample, class_id: int) -> Array:
    boxes = sample.boxes[sample.class_ids == class_id]
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    known = np.concatenate([sample.boxes, sample.ignored, sample.others])
    alone = intersection(boxes[:, None], known).sum(axis=1) < 1.03 * areas(boxes)
    whole = ((boxes[:, :2] > 2) & (boxes[:, 2:] < (sample.width - 2, sample.height - 2))).all(1)
    boxes = boxes[alone & whole & (height >= MIN_HEIGHT) & (width < 0.7 * height) & (width > 8)]
    return boxes[np.argsort(-areas(boxes))[:CUTOUTS_AN_IMAGE]].round().astype(int)


def _cut(image: Frame, box: Array) -> Cutout | None:
    margin = round((box[3] - box[1]) * MARGIN)
    corner = np.maximum(box[:2] - margin, 0)
    patch = image[corner[1] : box[3] + margin, corner[0] : box[2] + margin]
    scale = min(MAX_HEIGHT / (box[3] - box[1]), 1)
    patch = cv2.resize(patch, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    left, top, right, bottom = ((box - np.tile(corner, 2)) * scale).round().astype(int).tolist()
    mask = np.zeros(patch.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(
        patch, mask, (left, top, right - left, bottom - top), *models, 2, cv2.GC_INIT_WITH_RECT
    )
    body = mask[top:bottom, left:right] == cv2.GC_PR_FGD
    if not FILLED_SHARE[0] < body.mean() < FILLED_SHARE[1] or body.any(axis=1).mean() < MIN_SPAN:
        return None
    alpha = cv2.GaussianBlur(body.astype(np.float32), (3, 3), 0.6)
    return Cutout(patch[top:bottom, left:right].copy(), alpha)
