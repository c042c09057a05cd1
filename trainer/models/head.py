"""The Offset-Head: class logits and (Δx, Δy, log w, log h) for each cell."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edge.inference.decode import logit
from edge.inference.grid import MAX_LOG_SIZE, PRIOR_STRIDES

INITIAL_SCORE = 0.001


class Prediction(NamedTuple):
    logits: Tensor  # batch × cells × classes
    offsets: Tensor  # batch × cells × 4


class OffsetHead(nn.Module):
    def __init__(self, channels: int, class_count: int, split: int = 1, kernel: int = 1) -> None:
        super().__init__()
        self.class_count = class_count
        self.classes = nn.Conv2d(channels, split**2 * class_count, kernel, padding=kernel // 2)
        self.offsets = nn.Conv2d(channels, split**2 * 4, kernel, padding=kernel // 2)
        for layer, bias in (self.classes, logit(INITIAL_SCORE)), (self.offsets, 0.0):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(torch.full((layer.out_channels,), bias))

    def forward(self, class_features: Tensor, box_features: Tensor) -> Prediction:
        return Prediction(
            _by_cell(self.classes(class_features), self.class_count),
            _by_cell(self.offsets(box_features), 4),
        )


def _by_cell(maps: Tensor, values: int) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(maps.shape[0], -1, values)


def join_levels(levels: list[Prediction]) -> Prediction:
    return Prediction(*(torch.cat(parts, dim=1).float() for parts in zip(*levels, strict=True)))


def offsets_to_boxes(centres: Tensor, cell_sizes: Tensor, offsets: Tensor) -> Tensor:
    """The differentiable twin of the runtime's `decode_boxes`."""
    middle = centres + offsets[..., :2] * cell_sizes
    half = offsets[..., 2:].clamp(max=MAX_LOG_SIZE).exp() * cell_sizes * (PRIOR_STRIDES / 2)
    return torch.cat([middle - half, middle + half], dim=-1)
