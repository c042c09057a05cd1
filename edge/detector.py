"""Frames in, detections out."""

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Frame
from edge.bundle import Bundle, load_bundle
from edge.detections import Detections
from edge.errors import UserError
from edge.inference.backend import open_backend
from edge.inference.decode import decode
from edge.inference.fit import PLAIN
from edge.inference.grid import make_grid


class Detector:
    """`Detector()(bgr_frame)` finds objects with the shipped model on the fastest back end.

    `precision` is INT8 if the bundle's passed the accuracy gate. `min_score` defaults to the
    bundle's working threshold. Any thread may call; calls take turns.
    """

    def __init__(
        self,
        model: Bundle | Path | str | None = None,
        *,
        backend: str = "auto",
        precision: str | None = None,
        min_score: float | None = None,
    ) -> None:
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.labels = self.bundle.manifest.labels
        self.min_score = self.bundle.manifest.threshold if min_score is None else min_score
        if not 0 <= self.min_score <= 1:
            raise UserError(f"The lowest score must be from 0 to 1, not {self.min_score}.")
        self.backend = open_backend(self.bundle, backend, precision)
        self._turn = threading.Lock()

    def __call__(self, frame: Frame) -> Detections:
        (found,) = self.stream([frame])
        return found

    def stream(self, frames: Iterable[Frame]) -> Iterator[Detections]:
        """Detections for each frame. On a GPU, the next frame uploads while this one runs."""
        results = self.backend.run((_checked(frame), PLAIN) for frame in frames)
        while True:
            with self._turn:
                if (result := next(results, None)) is None:
                    return
                outputs, fit = result
                found = decode(outputs, make_grid(self.bundle.manifest.levels, fit.input), fit, self.min_score)
            yield found

    def __str__(self) -> str:
        return f"{self.backend.precision.upper()} on {self.backend.name}"

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(frame: Frame) -> Frame:
    if not isinstance(frame, np.ndarray):
        raise UserError(f"A frame must be a NumPy array, not {type(frame).__name__}. Read images with cv2.imread.")
    channels = frame.shape[2] if frame.ndim == 3 else 1
    if frame.dtype != np.uint8 or frame.ndim not in (2, 3) or channels not in (1, 3, 4) or not frame.size:
        raise UserError(
            f"A frame must be uint8 and height × width × BGR, BGRx or grey, not {frame.dtype} of shape {frame.shape}."
        )
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) if channels == 1 else frame
