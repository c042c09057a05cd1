"""The augmentations of the ensemble paper's Table 1, by its code's names, and two of our own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.inference.fit import PIXEL_CENTRE, PLAIN, Shape, View

RAISE_POWER = 0.9
HUE_RANGE = 180

Warp = Callable[[Shape], tuple[Array, Shape]]  # a 2×3 matrix, and the shape of its result


@dataclass(frozen=True)
class Technique:
    """`view` is done by the back end as it scales. `paint` and `warp` come first, on the host."""

    view: View = PLAIN
    paint: Callable[[Frame], Frame] | None = None
    warp: Warp | None = None

    def apply(self, frame: Frame) -> Frame:
        if self.paint:
            frame = self.paint(np.ascontiguousarray(frame[..., :3]))
        if self.warp:
            matrix, (height, width) = self.warp(frame.shape[:2])
            # OpenCV places pixels by their centres, and boxes by their corners.
            shift = matrix[:, 2] + matrix[:, :2].sum(axis=1) / 2 - 0.5
            centred = np.column_stack([matrix[:, :2], shift])
            frame = cv2.warpAffine(frame, centred, (width, height), borderValue=(PIXEL_CENTRE,) * 4)
        return frame

    def restore(self, xyxy: Array, frame: Shape) -> Array:
        """The boxes that the warp would turn into `xyxy`, without growing them a second time."""
        if self.warp is None:
            return xyxy
        matrix, _ = self.warp(frame)
        centres = ((xyxy[:, :2] + xyxy[:, 2:]) / 2 - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
        seen = (xyxy[:, 2:] - xyxy[:, :2]) / 2
        halves = seen @ np.linalg.inv(np.abs(matrix[:, :2])).T
        # No upright box turns into a very thin one, so that case would give a negative side.
        halves = np.maximum(halves, seen.min(axis=1, keepdims=True) / 8)
        boxes = np.hstack([centres - halves, centres + halves])
        return np.clip(boxes, 0, np.tile(frame[::-1], 2)).astype(np.float32)

    def region(self, frame: Shape) -> Array:
        """The xyxy part of the frame that this technique shows."""
        if self.warp:
            matrix, (height, width) = self.warp(frame)
            corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
            back = (corners - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
            return np.clip([*back.min(axis=0), *back.max(axis=0)], 0, np.tile(frame[::-1], 2))
        left, top, width, height = self.view.region(frame)
        return np.array([left, top, left + width, top + height], float)


def _whole(linear: Array) -> Warp:
    """`linear`, on a canvas that just holds all of the frame."""

    def warp(frame: Shape) -> tuple[Array, Shape]:
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * frame[::-1] @ linear.T
        width, height = np.ceil(np.ptp(corners, axis=0) - 1e-6).astype(int).tolist()
        return np.column_stack([linear, -corners.min(axis=0)]), (height, width)

    return warp


def _rotation(degrees: float) -> Technique:
    return Technique(warp=_whole(cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2].round(12)))


def _in_place(scale: float, shift: float) -> Technique:
    return Technique(warp=lambda frame: (np.array([[scale, 0, shift], [0, scale, shift]]), frame))


def _table(power: float, channels: tuple[int, ...], top: int = 255) -> Array:
    table = np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 3)
    table[: top + 1, channels] = (top * (np.arange(top + 1) / top) ** power + 1e-9)[:, None]
    return table


def _toned(table: Array) -> Technique:
    return Technique(View(tones=np.clip(table, 0, 255).astype(np.uint8).tobytes()))


def _raised_in_hsv(channel: int) -> Technique:
    table = _table(RAISE_POWER, (channel,), 255 if channel else HUE_RANGE - 1).reshape(256, 1, 3)

    def paint(frame: Frame) -> Frame:
        raised = cv2.LUT(cv2.cvtColor(frame, cv2.COLOR_BGR2HSV), table)
        return cv2.cvtColor(raised, cv2.COLOR_HSV2BGR)

    return Technique(paint=paint)


# Noise is drawn once for each size of frame, so that results repeat and cost little.
@lru_cache(maxsize=2)
def _dice(shape: Shape) -> Array:
    return np.random.default_rng(0).integers(0, 200, (*shape, 1), np.uint8)


@lru_cache(maxsize=2)
def _grain(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).normal(0, 10, shape).round().astype(np.int8)


@lru_cache(maxsize=2)
def _wobble(shape: Shape) -> Array:
    """A smooth field that moves no pixel by more than half a pixel, so boxes stay true."""
    coarse = np.random.default_rng(0).uniform(-0.5, 0.5, (shape[0] // 8 + 2, shape[1] // 8 + 2, 2))
    return (cv2.resize(coarse, shape[::-1]) + np.indices(shape)[::-1].transpose(1, 2, 0)).astype(
        np.float32
    )


def _elastic(frame: Frame) -> Frame:
    field = _wobble(frame.shape[:2])
    return cv2.remap(
        frame, field[..., 0], field[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )


def _salt_and_pepper(frame: Frame) -> Frame:
    dice = _dice(frame.shape[:2])
    return np.where(dice < 2, dice * np.uint8(255), frame)


_SHARPEN = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]], np.float32)
_BOX_BLUR = Technique(paint=lambda frame: cv2.blur(frame, (5, 5)))

TECHNIQUES: dict[str, Technique] = {
    "none": Technique(),
    "hflip": Technique(View(mirror=True)),
    "vflip": Technique(View(flip=True)),
    "hvflip": Technique(View(mirror=True, flip=True)),
    "smaller": Technique(View(zoom=0.8)),
    "hflipLarger": Technique(View(mirror=True, zoom=1.2)),
    "rotation10": _rotation(10),
    "rotation90": _rotation(90),
    "rotation180": Technique(View(mirror=True, flip=True)),
    "rotation270": _rotation(270),
    "crop": Technique(View((0, 0, 0.8, 0.8))),
    "resize": _in_place(0.9, 0),
    "translation": _in_place(1, 10),
    "shearing": Technique(warp=_whole(np.array([[1, 0.5], [0, 1]]))),
    "elastic": Technique(paint=_elastic),
    "raiseBlue": _toned(_table(RAISE_POWER, (0,))),
    "raiseGreen": _toned(_table(RAISE_POWER, (1,))),
    "raiseRed": _toned(_table(RAISE_POWER, (2,))),
    "raiseHue": _raised_in_hsv(0),
    "raiseSatu": _raised_in_hsv(1),
    "raiseValue": _raised_in_hsv(2),
    "gamma": _toned(_table(1 / 1.5, (0, 1, 2))),
    "invert": _toned(255 - _table(1, ())),
    "shiftChannel": _toned(_table(1, ()) + np.array([51, 0, -51])),
    "histo": Technique(
        paint=lambda frame: cv2.merge([cv2.equalizeHist(each) for each in cv2.split(frame)])
    ),
    "chanHsv": Technique(paint=lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2HSV)),
    "chanLab": Technique(paint=lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2LAB)),
    "sharpen": Technique(paint=lambda frame: cv2.filter2D(frame, -1, _SHARPEN)),
    "avgBlur": _BOX_BLUR,
    "blur": _BOX_BLUR,
    "blurGau": Technique(paint=lambda frame: cv2.GaussianBlur(frame, (5, 5), 0)),
    "medianblur": Technique(paint=lambda frame: cv2.medianBlur(frame, 5)),
    "bilaBlur": Technique(paint=lambda frame: cv2.bilateralFilter(frame, 11, 21, 7)),
    "avgNoise": Technique(paint=lambda frame: cv2.add(frame, _grain(frame.shape), dtype=cv2.CV_8U)),
    "saltPeper": Technique(paint=_salt_and_pepper),
    "dropOut": Technique(paint=lambda frame: frame * (_dice(frame.shape[:2]) >= 10)),
}
