"""A small picture of each object, kept on board until the operator asks for it."""

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.tracking.atlas import Atlas

SIDE = 72
MAX_BYTES = 1560
CONTEXT, MIN_CROP = 1.7, 40  # times the box, and pixels
PER_FRAME = 4  # so that a crowd does not hold up the frame
BETTER = 1.3


def keep_thumbnails(atlas: Atlas, frame: Frame, ids: Array, xyxy: Array) -> None:
    """Picture those that have none, people first, and then those now seen much better."""
    cut = ((xyxy[:, :2] < 2) | (xyxy[:, 2:] > np.array(frame.shape[1::-1]) - 2)).any(axis=1)
    worth = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1) * np.where(cut, 0.5, 1) + 1
    before = atlas.objects["pictured"][ids]
    due = np.flatnonzero(worth > before * BETTER)
    others = ~atlas.kinds.is_person[atlas.objects["kind"][ids[due]]]
    for row in due[np.lexsort((others, before[due] > 0))][:PER_FRAME]:
        atlas.thumbnails[int(ids[row])] = thumbnail(frame, xyxy[row])
        atlas.objects["pictured"][ids[row]] = worth[row]


def thumbnail(frame: Frame, box: Array) -> bytes:
    size = np.array(frame.shape[1::-1])
    side = int(min(max((box[2:] - box[:2]).max() * CONTEXT, MIN_CROP), size.min()))
    left, top = np.clip((box[:2] + box[2:] - side) / 2, 0, size - side).astype(int)
    crop = frame[top : top + side, left : left + side, :3]
    small = cv2.resize(
        crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
    )
    for quality in 80, 60, 40, 20, 5:
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        if len(data := cv2.imencode(".jpg", small, options)[1]) <= MAX_BYTES:
            break
    return data.tobytes()
