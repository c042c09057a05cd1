"""How the picture moved between two frames."""

import cv2
import numpy as np

from edge.arrays import Array, Frame

LONG_SIDE, MIN_SIDE = 320, 8
GRID = (7, 5)
GRID_SHARES = ((np.indices(GRID).reshape(2, -1).T + 0.5) / GRID).astype(np.float32, order="C")
MIN_POINTS = 6


class CameraMotion:
    """Optical flow at a few points of a small grey copy, fitted with a shift, turn and zoom."""

    def __init__(self) -> None:
        self._previous: tuple[tuple[int, ...], Array] | None = None

    def __call__(self, frame: Frame) -> Array | None:
        """The 2×3 matrix from the last frame's pixels to this one's, or None if it is unknown."""
        shape = frame.shape[:2]
        step = max(round(max(shape) / LONG_SIDE), 1)
        # Plain sampling of green takes a third of the time of scaling, and follows as closely.
        grey = frame[step // 2 :: step, step // 2 :: step, 1].copy()
        previous, self._previous = self._previous, (shape, grey)
        if previous is None or previous[0] != shape or min(grey.shape) < MIN_SIDE:
            return None
        points = GRID_SHARES * np.array(grey.shape[::-1], np.float32)
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02
        moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
            previous[1], grey, points, None, winSize=(16, 16), maxLevel=3, criteria=stop
        )
        good = tracked.ravel() > 0
        if good.sum() < MIN_POINTS:
            return None
        before, after = (each[good] * step + (step // 2 + 0.5) for each in (points, moved))
        # The fit is linear, so one round of refinement settles it.
        matrix, inliers = cv2.estimateAffinePartial2D(
            before, after, ransacReprojThreshold=step, maxIters=60, refineIters=1
        )
        return matrix if matrix is not None and inliers.sum() >= MIN_POINTS else None


def move_boxes(xyxy: Array, matrix: Array) -> Array:
    """Centres follow the matrix. Sides follow only its zoom, or each small turn would grow them."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    halves = (xyxy[:, 2:] - xyxy[:, :2]) * (np.hypot(*matrix[0, :2]) / 2)
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)
