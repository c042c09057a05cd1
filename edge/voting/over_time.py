"""Voting over time: the last few frames vote, after their boxes are moved with the camera."""

from collections import deque
from dataclasses import replace

import numpy as np

from edge.arrays import Frame
from edge.detections import Detections
from edge.motion import CameraMotion, move_boxes
from edge.voting.vote import Ballot, best_first, group_boxes, tally

# Lower than between views, since objects move too.
SAME_OBJECT_IOU = 0.25
HEARD_SHARE = 0.3  # frames report down to this share of the threshold, and the mean must reach it


class RecentFrames:
    def __init__(self, count: int, rule: str, min_score: float) -> None:
        self._rule, self._min_score = rule, min_score
        self._motion = CameraMotion()
        self._ballots: deque[Ballot] = deque(maxlen=count)

    def vote(self, frame: Frame, newest: Ballot) -> Detections:
        """Only what the newest frame sees is reported, and with that frame's own box."""
        height, width = frame.shape[:2]
        matrix, earlier = self._motion(frame), list(self._ballots)
        self._ballots.clear()
        # Without the motion, as after a cut, earlier frames have nothing to say.
        for found, region, classes in earlier if matrix is not None else ():
            assert matrix is not None
            seen = (
                (0, 0, width, height) if region is None else np.clip(region, 0, (width, height) * 2)
            )
            moved = move_boxes(np.vstack([seen, found.xyxy]), matrix)
            self._ballots.append(Ballot(replace(found, xyxy=moved[1:]), moved[0], classes))
        self._ballots.append(newest)

        ballots = list(self._ballots)
        groups = group_boxes([Ballot(each.found) for each in ballots], SAME_OBJECT_IOU)
        current = np.flatnonzero(groups.voter == len(ballots) - 1)
        counted = tally(groups, ballots, self._rule, self._min_score * HEARD_SHARE / 2)[
            groups.group[current]
        ]
        return best_first(replace(counted, xyxy=groups.boxes.xyxy[current]), self._min_score)
