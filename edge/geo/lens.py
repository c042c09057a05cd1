"""Pixels to rays."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from edge.arrays import Array
from edge.errors import UserError
from edge.files import read_text

MAX_FILE_BYTES = 4 << 20
MAX_RESIDUAL = 1e-3  # of the picture's width


@dataclass(frozen=True, eq=False)
class Lens:
    """Lengths are in picture widths, so one lens serves every resolution of a sensor mode."""

    focal: Array
    centre: Array | None = None  # None is the middle
    distortion: Array | None = None
    aspect: float | None = None

    @classmethod
    def from_hfov(cls, degrees: float) -> "Lens":
        return cls(np.full(2, 0.5 / math.tan(math.radians(degrees) / 2)))

    def zoomed(self, factor: float) -> "Lens":
        return replace(self, focal=self.focal * factor)

    def check(self, shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        if self.aspect and abs(width / height / self.aspect - 1) > 0.02:
            raise UserError(
                f"The calibration is for pictures of {self.aspect:.2f}:1, and the camera gives "
                f"{width}×{height}. Calibrate in the mode that flies."
            )

    def rays(self, pixels: Array, shape: tuple[int, ...]) -> Array:
        """(1, right, down) for each pixel. NaN where the distortion cannot be undone."""
        height, width = shape[:2]
        centre = np.array([0.5, height / width / 2]) if self.centre is None else self.centre
        seen = (pixels.astype(np.float64) / width - centre) / self.focal
        if self.distortion is not None and len(seen):
            seen = self._undistorted(seen)
        return np.column_stack([np.ones(len(seen)), seen])

    def _undistorted(self, seen: Array) -> Array:
        def distort(points: Array) -> Array:
            ahead, still = np.column_stack([points, np.ones(len(points))]), np.zeros(3)
            return cv2.projectPoints(ahead, still, still, np.eye(3), self.distortion)[0][:, 0]

        # OpenCV stops after five rounds, which leaves a wide lens's corners pixels out.
        ideal = cv2.undistortPoints(seen[:, None], np.eye(3), self.distortion)[:, 0]
        for _ in range(20):
            residual = seen - distort(ideal)
            good = np.abs(residual * self.focal).max(axis=1) < MAX_RESIDUAL
            if np.abs(residual).max() < 1e-4:
                break
            ideal = np.clip(ideal + residual, -20, 20)
        return np.where(good[:, None], ideal, np.nan)


class _CalibrationLoader(yaml.SafeLoader):
    """Reads OpenCV's matrices as plain mappings, which is how ROS writes them."""


_CalibrationLoader.add_multi_constructor(
    "tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, deep=True)
)


def load_calibration(path: Path) -> Lens:
    """From the YAML or JSON that OpenCV's FileStorage or ROS's calibrator writes."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over 4 MB, so it is no calibration. Check the path.")
    lines = [line for line in read_text(path).splitlines() if not line.startswith("%YAML")]
    try:
        values = yaml.load("\n".join(lines), _CalibrationLoader)
        width, height = float(values["image_width"]), float(values["image_height"])
        camera, distortion = (
            np.array(each["data"] if isinstance(each, dict) else each, float).ravel()
            for each in (values["camera_matrix"], values["distortion_coefficients"])
        )
        model = str(values.get("distortion_model", ""))
        if values.get("fisheye_model") or model in ("equidistant", "fisheye"):
            raise UserError(f"{path} is a fisheye calibration. Use OpenCV's standard model.")
        sound = np.isfinite([*camera, *distortion, width, height]).all()
        if not sound or len(camera) != 9 or len(distortion) not in (4, 5, 8, 12, 14):
            raise ValueError
        if min(width, height, camera[0], camera[4]) <= 0:
            raise ValueError
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} is not an OpenCV calibration. It must be YAML or JSON with image_width, "
            "image_height, camera_matrix and distortion_coefficients."
        ) from None
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    return Lens(camera[[0, 4]] / width, (camera[[2, 5]] + 0.5) / width, distortion, width / height)
