"""Boxes drawn on a frame."""

import colorsys
from collections.abc import Sequence

import cv2

from edge.arrays import Frame
from edge.detections import Detections


def class_colour(class_id: int) -> tuple[float, ...]:
    # Golden-ratio steps keep any number of hues apart.
    return tuple(255 * each for each in colorsys.hsv_to_rgb((0.5 + class_id * 0.618) % 1, 0.85, 1))


def draw_detections(
    frame: Frame,
    found: Detections,
    labels: Sequence[str] | None,
    colour: tuple[float, ...] | None = None,
) -> None:
    """Draw in place. Captions need `labels`, and are left off boxes too small to carry one."""
    unit = max(frame.shape) / 1280
    rows = zip(
        found.xyxy.round().astype(int).tolist(),
        found.scores.tolist(),
        found.class_ids.tolist(),
        strict=True,
    )
    for (left, top, right, bottom), score, class_id in rows:
        ink = colour or class_colour(class_id)
        cv2.rectangle(frame, (left, top), (right, bottom), ink, max(round(1.5 * unit), 1))
        if labels and right - left > 28 * unit:
            caption = f"{labels[class_id]} {score:.2f}"
            cv2.putText(
                frame,
                caption,
                (left, top - 4),
                cv2.FONT_HERSHEY_SIMPLEX,
                0.42 * unit,
                ink,
                1,
                cv2.LINE_AA,
            )
