"""The one type that carries boxes through Skyspot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Array

MAX_DETECTIONS = 1000


@dataclass(frozen=True, eq=False)
class Detections:
    """Boxes in the frame's own pixels, best first. No later frame overwrites these arrays."""

    xyxy: Array
    scores: Array
    class_ids: Array
    # After a vote: bit i is set if the detector's `voter_names[i]` voted for the box.
    voters: Array | None = None

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.xyxy.shape != (count, 4) or self.class_ids.shape != (count,):
            raise ValueError(
                f"{count} scores need xyxy of shape ({count}, 4) and class_ids of shape "
                f"({count},), not {self.xyxy.shape} and {self.class_ids.shape}"
            )

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: Array | slice | int) -> "Detections":
        rows = [chosen] if isinstance(chosen, int | np.integer) else chosen
        voters = None if self.voters is None else self.voters[rows]
        return Detections(self.xyxy[rows], self.scores[rows], self.class_ids[rows], voters)

    def relabelled(self, mapping: Sequence[int]) -> "Detections":
        """With its classes mapped, and without those that map to -1."""
        class_ids = np.array(mapping, np.int32)[self.class_ids]
        return replace(self, class_ids=class_ids)[class_ids >= 0]
