"""A flight log's frames as a model-labelled dataset: the boxes are what the detector saw."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edge.console import with_progress
from edge.errors import UserError
from edge.files import UniqueStems
from edge.recording.logs import for_each_log
from edge.recording.messages import unpack_image
from edge.recording.moments import Moment, moments, read_header
from edge.recording.reader import LogReader
from trainer.data.dataset import Dataset, Sample
from trainer.data.split import training_splits

TERMS = (
    "Model-labelled: these boxes are what Skyspot's detector reported, and they are unchecked. "
    "Correct them, and add what it missed, before training or scoring on them."
)
PNG_START = b"\x89PNG"


def read_flights(logs: Sequence[Path], folder: Path, every: float, min_score: float) -> Dataset:
    """The images are put in `folder`. Each flight is one clip, so validation shares none."""
    labels: dict[str, int] = {}
    samples: list[Sample] = []
    unique = UniqueStems()
    flights = for_each_log(logs, lambda path: (path, read_header(LogReader(path))))
    for path, header in with_progress(flights, "Reading flights"):
        log, clip = LogReader(path), unique(path.stem)
        for moment in _spaced(moments(log, header, with_images=True), every):
            classes = np.array([labels.setdefault(each, len(labels)) for each in header.labels])
            image = unpack_image(moment.image)[1]
            suffix = ".png" if image.startswith(PNG_START) else ".jpg"
            (file := folder / f"{clip}_{moment.index:07}{suffix}").write_bytes(image)
            height, width = moment.shape
            boxes = np.clip(moment.found.xyxy, 0, (width, height) * 2).astype(np.float32)
            kept = (moment.found.scores >= min_score) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(
                axis=1
            )
            class_ids = classes[moment.found.class_ids[kept]].astype(np.int32)
            samples.append(Sample(file, width, height, boxes[kept], class_ids))
    if not samples:
        raise UserError("The log holds no frames. Fly with --record-frames jpeg to keep them.")
    dataset = Dataset("flight log", tuple(labels), {"train": samples}, [], TERMS)
    if samples[1:]:
        dataset.splits["train"], dataset.splits["val"] = training_splits(dataset)
    return dataset


def _spaced(items: Iterator[object], seconds: float) -> Iterator[Moment]:
    last = -math.inf
    for item in items:
        if isinstance(item, Moment) and item.time - last >= seconds:
            last = item.time
            yield item
