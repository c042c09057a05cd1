"""How the picture moved between two frames."""

import cv2
import numpy as np

from edge.arrays import Array, Frame

LONG_SIDE = 320
GRID = (7, 5)
MIN_POINTS = 6


class CameraMotion:
    """Optical flow at a few points of a small grey copy, fitted with a shift, turn and zoom."""

    def __init__(self) -> None:
        self._previous: tuple[tuple[int, ...], Array] | None = None

    def __call__(self, frame: Frame) -> Array | None:
        """The 2×3 matrix from the last frame's pixels to this one's, or None if it is unknown."""
        scale = LONG_SIDE / max(frame.shape[:2])
        width, height = (max(round(side * scale), 16) for side in frame.shape[1::-1])
        grey = cv2.extractChannel(cv2.resize(frame, (width, height)), 1)
        previous, self._previous = self._previous, (frame.shape[:2], grey)
        if previous is None or previous[0] != frame.shape[:2]:
            return None
        points = ((np.indices(GRID).reshape(2, -1).T + 0.5) / GRID * (width, height)).astype(
            np.float32
        )
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02
        moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
            previous[1], grey, points, points.copy(), winSize=(16, 16), maxLevel=3, criteria=stop
        )
        good = tracked.ravel() > 0
        if good.sum() < MIN_POINTS:
            return None
        to_frame = np.array(frame.shape[1::-1]) / (width, height)
        matrix, inliers = cv2.estimateAffinePartial2D(
            (points[good] + 0.5) * to_frame,
            (moved[good] + 0.5) * to_frame,
            ransacReprojThreshold=1 / scale,
            maxIters=60,
        )
        return matrix if matrix is not None and inliers.sum() >= MIN_POINTS else None


def move_boxes(xyxy: Array, matrix: Array) -> Array:
    """Centres follow the matrix. Sides follow only its zoom, or each small turn would grow them."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    halves = (xyxy[:, 2:] - xyxy[:, :2]) * (np.hypot(*matrix[0, :2]) / 2)
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)
