"""What every dataset format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edge.arrays import Array

UNSPLIT = "all"


def no_boxes() -> Array:
    return np.empty((0, 4), np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its labels. Boxes are xyxy in the upright image's pixels."""

    path: Path
    width: int
    height: int
    boxes: Array = field(default_factory=no_boxes)
    class_ids: Array = field(default_factory=lambda: np.empty(0, np.int32))
    # Regions that were left unlabelled: out of the loss, and out of the official score.
    ignored: Array = field(default_factory=no_boxes)
    # Objects of no listed class: out of the loss, but a detection on one is still wrong.
    others: Array = field(default_factory=no_boxes)

    def relabelled(self, mapping: Sequence[int]) -> "Sample":
        """With its classes mapped. Boxes that map to -1 become objects of no class."""
        class_ids = np.array(mapping, np.int32)[self.class_ids]
        known = class_ids >= 0
        others = np.concatenate([self.others, self.boxes[~known]])
        return replace(self, boxes=self.boxes[known], class_ids=class_ids[known], others=others)


@dataclass(frozen=True)
class Problem:
    """Something that was skipped while reading, and why."""

    file: Path
    line: int | None
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.detail}"


@dataclass(frozen=True)
class Dataset:
    format: str
    labels: tuple[str, ...]
    splits: dict[str, list[Sample]]  # "train", "val", "test" or UNSPLIT
    problems: list[Problem]
    terms: str = ""

    @property
    def samples(self) -> list[Sample]:
        return [sample for split in self.splits.values() for sample in split]
