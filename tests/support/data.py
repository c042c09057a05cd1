"""Small inputs that the tests make for themselves."""

from functools import cache

import cv2
import numpy as np

from edge.detections import Detections
from edge.sim.scene import looking_down, make_scene
from trainer.data.visdrone import LABELS


@cache
def scene():
    return make_scene(3)


def view_of_traffic(index=0, size=(416, 240), pixels_per_metre=13):
    """A frame of a scene that no model was trained on, and the true boxes wholly inside it."""
    centres = scene().outlines.mean(axis=1)
    inner = centres[((centres > 22) & (centres < scene().extent - 22)).all(axis=1)]
    view = looking_down(inner[index * 7 % len(inner)] + 2, index * 0.9, pixels_per_metre, size)
    boxes = scene().boxes(view)
    inside = ((boxes[:, :2] >= 0) & (boxes[:, 2:] <= size)).all(axis=1)
    class_ids = np.array([LABELS.index(each) for each in scene().labels])
    return scene().photograph(view, *size), Detections(boxes, np.ones(len(boxes)), class_ids)[
        inside
    ]


def make_dataset(root):
    for split, indices in ("train", range(16)), ("val", range(16, 40)):
        for folder in "images", "annotations":
            (root / split / folder).mkdir(parents=True)
        for index in indices:
            frame, truth = view_of_traffic(index)
            cv2.imwrite(str(root / split / "images" / f"{index}.jpg"), frame)
            rows = [
                f"{x0:.1f},{y0:.1f},{x1 - x0:.1f},{y1 - y0:.1f},1,{class_id + 1},0,0\n"
                for (x0, y0, x1, y1), class_id in zip(truth.xyxy, truth.class_ids, strict=True)
            ]
            (root / split / "annotations" / f"{index}.txt").write_text("".join(rows))
    return root


def write_video(path, frames, rate=10):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def random_boxes(random, count, extent=200, largest=40):
    corners = random.uniform(0, extent, (count, 2))
    return np.hstack([corners, corners + random.uniform(2, largest, (count, 2))]).astype(np.float32)


def detections(*rows):
    """From rows of (left, top, right, bottom, score, class)."""
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int32))
