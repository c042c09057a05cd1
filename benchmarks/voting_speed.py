"""A vote beside ensemble-boxes' weighted box fusion: python -m benchmarks.voting_speed"""

import numpy as np
from ensemble_boxes import weighted_boxes_fusion

from benchmarks.common import alternate
from edge import Detections
from edge.voting.vote import Ballot, vote

FRAME = np.array([1920, 1080] * 2)


def ballots(voters: int, count: int) -> list[Detections]:
    """Voters that agree on four boxes in five, to within a pixel or so."""
    random = np.random.default_rng(0)
    corners = random.uniform(0, FRAME[:2] - 70, (count * 5 // 4, 2))
    boxes, class_ids = (
        np.hstack([corners, corners + random.uniform(10, 60, corners.shape)]) + 5,
        random.integers(0, 10, len(corners)),
    )
    chosen = [random.permutation(len(boxes))[:count] for _ in range(voters)]
    return [
        Detections(
            (boxes[each] + random.normal(0, 1, (count, 4))).astype(np.float32),
            np.sort(random.random(count, np.float32))[::-1],
            class_ids[each],
        )
        for each in chosen
    ]


def compare(voters: int, count: int) -> None:
    found = ballots(voters, count)
    theirs = (
        [each.xyxy / FRAME for each in found],
        [each.scores for each in found],
        [each.class_ids for each in found],
    )
    jobs = {
        "ours": lambda _: vote(list(map(Ballot, found)), "affirmative"),
        "theirs": lambda _: weighted_boxes_fusion(*theirs, iou_thr=0.5),
    }
    ours, peer = map(np.median, alternate(jobs, 5, 5).values())
    print(
        f"{voters} × {count}: {ours:.2f} ms ({ours / voters / count * 1000:.2f} µs a box), "
        f"ensemble-boxes {peer:.1f} ms, {peer / ours:.0f}×"
    )


if __name__ == "__main__":
    compare(2, 500)
    compare(6, 900)
