"""How a frame is scaled and padded into the network's input."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from edge.arrays import Array, Frame
from edge.inference.resize import resize_into

# Graphs compute (pixel - PIXEL_CENTRE) * PIXEL_SCALE, which symmetric INT8 holds exactly.
# A scale of 1 would make OpenVINO drop the first Q/DQ pair and run the stem in float.
PIXEL_CENTRE = 128
PIXEL_SCALE = 1 / 64
SIDE_MULTIPLE = 32
ZOOMS = (1.0, 0.8, 1.2)  # the input sizes, relative to a model's own, that engines can be built for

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
    zoom: float = 1.0  # one of ZOOMS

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


class Placement(NamedTuple):
    """Where a frame goes in an input. Imported models keep their own library's habits."""

    padding: int = PIXEL_CENTRE
    centred: bool = False  # otherwise at the top left
    stretched: bool = False


TOP_LEFT = Placement()


@dataclass(frozen=True)
class Fit:
    """A view of a frame, scaled into an input; the rest is grey."""

    frame: Shape
    input: Shape
    view: View = PLAIN
    placement: Placement = TOP_LEFT

    @cached_property
    def content(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the picture within the input."""
        (height, width), (rows, columns) = self.view.shape(self.frame), self.input
        if not self.placement.stretched:
            scale = min(rows / height, columns / width)
            rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
        if self.placement.centred:
            return (self.input[1] - columns) // 2, (self.input[0] - rows) // 2, columns, rows
        return 0, 0, columns, rows

    def paint(self, frame: Frame, canvas: Frame) -> None:
        """Write the view into `canvas`, an array of the input's shape."""
        view, (x, y, columns, rows) = self.view, self.content
        left, top, width, height = view.region(self.frame)
        source, band = frame[top : top + height, left : left + width], canvas[y : y + rows]
        target = band[:, x : x + columns]
        if frame.shape[2] == 3:
            resize_into(source, target)
        else:
            cv2.cvtColor(cv2.resize(source, (columns, rows)), cv2.COLOR_BGRA2BGR, dst=target)
        if view.mirror or view.flip:
            cv2.flip(target, -1 if view.mirror and view.flip else int(view.mirror), dst=target)
        if view.tones:
            cv2.LUT(target, np.frombuffer(view.tones, np.uint8).reshape(256, 1, 3), dst=target)
        for margin in canvas[:y], canvas[y + rows :], band[:, :x], band[:, x + columns :]:
            margin[:] = self.placement.padding

    def canvas(self, frame: Frame) -> Frame:
        """A new input that holds the view, for work that is not in the flight loop."""
        canvas = np.empty((*self.input, 3), np.uint8)
        self.paint(frame, canvas)
        return canvas

    def to_frame(self, xyxy: Array) -> Array:
        """Boxes in input pixels, clipped to the view and moved to frame pixels."""
        (left, top, width, height), (x, y, columns, rows) = (
            self.view.region(self.frame),
            self.content,
        )
        limits = np.array([width, height] * 2, np.float32)
        inside = xyxy - np.array([x, y] * 2, np.float32)
        boxes = np.clip(inside * (limits / np.array([columns, rows] * 2, np.float32)), 0, limits)
        if self.view.mirror:
            boxes[:, ::2] = width - boxes[:, 2::-2]
        if self.view.flip:
            boxes[:, 1::2] = height - boxes[:, ::-2]
        return boxes + np.array([left, top] * 2, np.float32)
