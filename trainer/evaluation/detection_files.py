"""Detections in the VisDrone toolkit's format: left, top, width, height, score, class from 1."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge.console import console
from edge.detections import Detections
from edge.errors import UserError
from trainer.data.collect import Collector, files_by_stem
from trainer.data.dataset import Sample


def read_detections(folder: Path, samples: Sequence[Sample], class_count: int) -> list[Detections]:
    files = files_by_stem(folder, ".txt")
    missing = [sample.path.stem for sample in samples if sample.path.stem not in files]
    if len(missing) == len(samples):
        raise UserError(
            f"{folder} has no file for any image, such as {missing[0]}.txt. Check --detections."
        )
    if missing:
        console.print(
            f"{len(missing)} images have no file, such as {missing[0]}.txt, "
            "and count as nothing found."
        )
    return [
        _read(path, class_count) if (path := files.get(s.path.stem)) else Detections.empty()
        for s in samples
    ]


def _read(path: Path, class_count: int) -> Detections:
    collector, rows = Collector(), []
    for line, numbers in collector.number_rows(path):
        if (
            6 <= len(numbers) <= 8
            and numbers[5] in range(class_count + 2)
            and min(numbers[2:4]) >= 0
        ):
            rows.append(numbers[:6])
        else:
            collector.report(
                path, line, "bad row", f"not a box with a class from 1 to {class_count}"
            )
    if collector.problems:  # skipping a row would change the score
        raise UserError(
            f"{collector.problems[0]}. Each row must be left,top,width,height,score,class."
        )
    table = np.array(rows).reshape(-1, 6)
    table = table[(table[:, 5] >= 1) & (table[:, 5] <= class_count)]
    xyxy = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]])
    return Detections(xyxy, table[:, 4], table[:, 5].astype(np.int32) - 1)
