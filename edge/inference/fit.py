"""How a frame is scaled and padded into the network's input."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Array, Frame

# Graphs compute (pixel - PIXEL_CENTRE) * PIXEL_SCALE, which symmetric INT8 holds exactly.
# A scale of 1 would make OpenVINO drop the first Q/DQ pair and run the stem in float.
PIXEL_CENTRE = 128
PIXEL_SCALE = 1 / 64
SIDE_MULTIPLE = 32

Shape = tuple[int, int]  # height, width


def input_shape(frame: Shape, long_side: int) -> Shape:
    """The smallest input that holds the frame undistorted with its long side at `long_side`."""
    scale = long_side / max(frame)
    height, width = (
        -(-max(round(side * scale), 1) // SIDE_MULTIPLE) * SIDE_MULTIPLE for side in frame
    )
    return height, width


@dataclass(frozen=True)
class View:
    """The changes to a frame that every back end makes while it scales."""

    window: tuple[float, float, float, float] = (0, 0, 1, 1)  # xyxy, in fractions of the frame
    mirror: bool = False  # left to right
    flip: bool = False  # top to bottom
    tones: bytes | None = None  # 256 × BGR: the new value for each old one

    def region(self, frame: Shape) -> tuple[int, int, int, int]:
        """The window's left, top, width and height in pixels. Equal windows get equal sizes."""
        left, top, right, bottom = self.window
        width, height = (
            max(round((right - left) * frame[1]), 1),
            max(round((bottom - top) * frame[0]), 1),
        )
        return (
            min(round(left * frame[1]), frame[1] - width),
            min(round(top * frame[0]), frame[0] - height),
            width,
            height,
        )

    def shape(self, frame: Shape) -> Shape:
        _, _, width, height = self.region(frame)
        return height, width


PLAIN = View()


@dataclass(frozen=True)
class Fit:
    """A view of a frame, scaled into the top left of an input; the rest is mid-grey."""

    frame: Shape
    input: Shape
    view: View = PLAIN

    @property
    def content(self) -> Shape:
        height, width = self.view.shape(self.frame)
        scale = min(self.input[0] / height, self.input[1] / width)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def paint(self, frame: Frame, canvas: Frame) -> None:
        """Write the view into `canvas`, an array of the input's shape."""
        view, (rows, columns) = self.view, self.content
        left, top, width, height = view.region(self.frame)
        source, target = frame[top : top + height, left : left + width], canvas[:rows, :columns]
        if frame.shape[2] == 3:
            cv2.resize(source, (columns, rows), dst=target)
        else:
            cv2.cvtColor(cv2.resize(source, (columns, rows)), cv2.COLOR_BGRA2BGR, dst=target)
        if view.mirror or view.flip:
            cv2.flip(target, -1 if view.mirror and view.flip else int(view.mirror), dst=target)
        if view.tones:
            cv2.LUT(target, np.frombuffer(view.tones, np.uint8).reshape(256, 1, 3), dst=target)
        canvas[rows:] = PIXEL_CENTRE
        canvas[:rows, columns:] = PIXEL_CENTRE

    def to_frame(self, xyxy: Array) -> Array:
        """Boxes in input pixels, clipped to the view and moved to frame pixels."""
        (left, top, width, height), (rows, columns) = self.view.region(self.frame), self.content
        limits = np.array([width, height] * 2, np.float32)
        boxes = np.clip(xyxy * (limits / np.array([columns, rows] * 2, np.float32)), 0, limits)
        if self.view.mirror:
            boxes[:, ::2] = width - boxes[:, 2::-2]
        if self.view.flip:
            boxes[:, 1::2] = height - boxes[:, ::-2]
        return boxes + np.array([left, top] * 2, np.float32)


def prepare(frame: Frame, long_side: int) -> tuple[Frame, Fit]:
    """A new network input holding `frame`, for work that is not in the flight loop."""
    fit = Fit(frame.shape[:2], input_shape(frame.shape[:2], long_side))
    canvas = np.empty((*fit.input, 3), np.uint8)
    fit.paint(frame, canvas)
    return canvas, fit
