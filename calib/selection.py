"""Picking a varied set of frames, and keeping them out of memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from calib.sources import Frames
from edge.arrays import Array, Frame
from edge.console import with_progress
from edge.errors import UserError
from edge.manifest import InputConvention

POOL_FACTOR = 3


def most_varied(descriptors: Array, count: int) -> list[int]:
    """Start from the most typical row, then keep adding the one least like any chosen."""
    chosen = [int(np.linalg.norm(descriptors - descriptors.mean(0), axis=1).argmin())]
    distance = np.full(len(descriptors), np.inf)
    while len(chosen) < min(count, len(descriptors)):
        distance = np.minimum(
            distance, np.linalg.norm(descriptors - descriptors[chosen[-1]], axis=1)
        )
        distance[chosen[-1]] = -1
        chosen.append(int(distance.argmax()))
    return chosen


def _describe(frame: Frame) -> Array:
    """Colour and contrast in each of 4 × 4 parts."""
    parts = cv2.resize(frame, (64, 64), interpolation=cv2.INTER_NEAREST).reshape(4, 16, 4, 16, 3)
    return np.concatenate([parts.mean(axis=(1, 3)), parts.std(axis=(1, 3))], axis=None)


class Canvases:
    """Network inputs made by the runtime's own preprocessing, spooled to `folder`."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files

    @classmethod
    def choose(
        cls, frames: Frames, count: int, convention: InputConvention, folder: Path
    ) -> "Canvases":
        if len(frames) > count:
            pool = frames.spread(count * POOL_FACTOR)
            descriptors = [_describe(frame) for frame in with_progress(pool, "Choosing frames")]
            frames = pool.at(most_varied(np.array(descriptors), count)) if descriptors else pool
        files = []
        for index, frame in enumerate(with_progress(frames, "Reading frames")):
            canvas = convention.fit(frame.shape[:2]).canvas(frame)
            files.append(folder / "{}x{}-{}.npy".format(*canvas.shape[:2], index))
            np.save(files[-1], canvas)
        if not files:
            raise UserError("There are no frames to calibrate on. Check the source.")
        # Equal shapes stay together, so that each is compiled once.
        return cls(sorted(files))

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Frame:
        return np.load(self._files[index])

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))

    def of_commonest_shape(self, most: int) -> list[Frame]:
        shapes = [file.name.split("-")[0] for file in self._files]
        commonest = max(dict.fromkeys(shapes), key=shapes.count)
        places = [index for index, shape in enumerate(shapes) if shape == commonest]
        return [self[index] for index in places[:: -(-len(places) // most)]]
