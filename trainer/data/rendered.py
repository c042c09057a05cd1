"""Rendered frames with exact labels. They are trained on, and never scored."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.files import write_atomically
from edge.sim.scene import looking_down, make_scene
from trainer.data.dataset import Sample

FIRST_SEED = 1000  # lower seeds are left to the demo and the tests, so those scenes are unseen
VIEWS_PER_SCENE = 4
SIZE = (1280, 720)


def rendered_views(
    count: int, first_seed: int = FIRST_SEED
) -> Iterator[tuple[Frame, Array, Sequence[str]]]:
    """Frames, each with the box and label of every object of its scene."""
    for index in range(count):
        if index % VIEWS_PER_SCENE == 0:
            scene = make_scene(first_seed + index // VIEWS_PER_SCENE, 130, 100)
        random = np.random.default_rng([first_seed, index])
        position = scene.extent * random.uniform(0.3, 0.7, 2)
        view = looking_down(position, random.uniform(0, 2 * np.pi), random.uniform(13, 24), SIZE)
        yield scene.photograph(view, *SIZE), scene.boxes(view), scene.labels


def render_samples(
    folder: Path, count: int, labels: Sequence[str], first_seed: int = FIRST_SEED
) -> list[Sample]:
    samples = []
    for index, (frame, boxes, names) in enumerate(rendered_views(count, first_seed)):
        path = folder / f"rendered{index:04d}.jpg"
        write_atomically(path, cv2.imencode(".jpg", frame)[1].tobytes())
        ids = np.array([labels.index(name) if name in labels else -1 for name in names], np.int32)
        boxes = np.clip(boxes, 0, np.tile(SIZE, 2)).astype(np.float32)
        visible = (boxes[:, 2:] - boxes[:, :2] > 3).all(axis=1)
        known = visible & (ids >= 0)
        samples.append(
            Sample(path, *SIZE, boxes[known], ids[known], others=boxes[visible & ~known])
        )
    return samples
