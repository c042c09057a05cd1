"""The anchor points that a network's outputs refer to."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.inference.fit import Shape

PRIOR_STRIDES = 4  # an all-zero prediction is a square this many cell widths across
MAX_LOG_SIZE = 6.0


class Level(NamedTuple):
    """A feature map at `stride`, each position of which predicts `split` × `split` cells."""

    stride: int
    split: int = 1

    @property
    def cell(self) -> int:
        return self.stride // self.split


@dataclass(frozen=True, eq=False)
class Grid:
    """All cells of one input shape, in output order: level, row, column, sub-row, sub-column."""

    centres: Array  # cells × (x, y)
    cell_sizes: Array  # cells × 1
    index_maps: tuple[Array, ...]  # for each level, the cell index at (cell row, cell column)


@lru_cache(maxsize=16)
def make_grid(levels: tuple[Level, ...], shape: Shape) -> Grid:
    centres, sizes, index_maps = [], [], []
    start = 0
    for level in levels:
        rows, columns = (-(-side // level.stride) for side in shape)
        split = level.split
        index: Array = np.arange(rows * columns * split**2).reshape(rows, columns, split, split)
        index = index.transpose(0, 2, 1, 3).reshape(rows * split, columns * split)
        points = np.empty((index.size, 2), np.float32)
        points[index, 1], points[index, 0] = (np.indices(index.shape) + 0.5) * level.cell
        centres.append(points)
        sizes.append(np.full((index.size, 1), level.cell, np.float32))
        index_maps.append(index + start)
        start += index.size
    return Grid(np.concatenate(centres), np.concatenate(sizes), tuple(index_maps))
