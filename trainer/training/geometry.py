"""The grid and box overlaps, as tensors."""

import torch
from torch import Tensor

from edge.inference.fit import Shape
from edge.inference.grid import Level, make_grid
from trainer.models.head import offsets_to_boxes


class Cells:
    """The runtime's grid on the training device."""

    def __init__(self, levels: tuple[Level, ...], shape: Shape, device: torch.device) -> None:
        grid = make_grid(levels, shape)
        self.levels = levels
        self.centres = torch.from_numpy(grid.centres).to(device)
        self.sizes = torch.from_numpy(grid.cell_sizes).to(device)
        self._index_maps = [torch.from_numpy(each).to(device) for each in grid.index_maps]

    def __len__(self) -> int:
        return len(self.centres)

    def boxes(self, cells: Tensor, offsets: Tensor) -> Tensor:
        return offsets_to_boxes(self.centres[cells], self.sizes[cells], offsets)

    def around(self, points: Tensor, level: int, window: int) -> Tensor:
        """For each point, the square of cells round it at one level, shifted to fit the map."""
        index = self._index_maps[level]
        ranges = []
        for axis, length in enumerate(reversed(index.shape)):
            side = min(window, length)
            first = (points[:, axis] / self.levels[level].cell).long() - side // 2
            ranges.append(
                first.clamp(0, length - side)[:, None] + torch.arange(side, device=first.device)
            )
        columns, rows = ranges
        return index[rows[:, :, None], columns[:, None, :]].flatten(1)


def centres_of(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides_of(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _shared_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(
        first[..., :2], second[..., :2]
    )
    shared = _area(sides.clamp(min=0))
    return shared, _area(sides_of(first)) + _area(sides_of(second)) - shared + 1e-9


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    return shared / union


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    sides = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(
        first[..., :2], second[..., :2]
    )
    hull = _area(sides) + 1e-9
    return shared / union - (hull - union) / hull
