"""The weight-GAN's networks, and a detector whose candidates they enhance."""

import torch
from torch import Tensor, nn

from edge.inference.grid import MAX_LOG_SIZE, PRIOR_STRIDES, Level
from trainer.models.flight import FlightNetwork
from trainer.models.fpn import PyramidNetwork
from trainer.models.head import Prediction, join_levels
from trainer.models.layers import conv_block
from trainer.models.spec import ModelSpec

PATCH = 5
FEATURE_STRIDE = 8
HIDDEN = 32
RESIDUAL_BLOCKS = 2
CANDIDATES, TRAINING_CANDIDATES = 1000, 96  # for a frame, and for a crop


def patch_points() -> Tensor:
    """The centres of a box's bins, from -1 at one edge to 1 at the other."""
    return (torch.arange(PATCH) * 2 + 1) / PATCH - 1


def centreness() -> Tensor:
    """The paper's equation 2: 1 along both axes through the centre, falling to 0 in the corners."""
    away = patch_points().abs()
    return 1 - (away[:, None] * away).sqrt()


def pool_patches(features: Tensor, anchors: Tensor, centres: Tensor, halves: Tensor) -> Tensor:
    """Bilinear PATCH × PATCH samples of boxes, as (batch · boxes) × channels × PATCH × PATCH.

    A box is given in pixels as an integer anchor (x, y), its centre's offset from that, and its
    half sides. Only offsets are ever floats, since FP16 cannot hold a frame's coordinates.
    """
    batch, channels, height, width = features.shape
    whole = torch.div(anchors, FEATURE_STRIDE, rounding_mode="trunc")
    rest = (anchors - whole * FEATURE_STRIDE).to(centres.dtype)
    points = (
        (rest + centres)[..., None] + halves[..., None] * patch_points().to(centres.device)
    ) / FEATURE_STRIDE - 0.5
    below = points.floor()
    share, first = points - below, below.long() + whole[..., None]
    rows = features.permute(0, 2, 3, 1).reshape(-1, channels)
    image = torch.arange(batch, device=features.device).view(-1, 1, 1, 1) * height
    total = torch.zeros((), device=features.device)
    for down, y_weight in enumerate((1 - share[:, :, 1], share[:, :, 1])):
        y = (first[:, :, 1] + down).clamp(min=0).clamp(max=height - 1)
        for across, x_weight in enumerate((1 - share[:, :, 0], share[:, :, 0])):
            x = (first[:, :, 0] + across).clamp(min=0).clamp(max=width - 1)
            weight = y_weight[..., :, None] * x_weight[..., None, :]
            total = (
                total
                + rows[(image + y[..., :, None]) * width + x[..., None, :]] * weight[..., None]
            )
    return total.flatten(0, 1).permute(0, 3, 1, 2)


class Generator(nn.Module):
    """ωF + G(ωF), as in the paper's equation 1."""

    weights: Tensor

    def __init__(self, channels: int, weighted: bool = True) -> None:
        super().__init__()
        self.register_buffer("weights", centreness() if weighted else torch.ones(PATCH, PATCH))
        self.entry = nn.Sequential(conv_block(channels, HIDDEN), conv_block(HIDDEN, HIDDEN, 1))
        self.blocks = nn.ModuleList(conv_block(HIDDEN, HIDDEN) for _ in range(RESIDUAL_BLOCKS))
        self.exit = nn.Conv2d(HIDDEN, channels, 1)

    def forward(self, patches: Tensor) -> Tensor:
        weighted = patches * self.weights
        hidden = self.entry(weighted)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return weighted + self.exit(hidden)


def discriminator(channels: int) -> nn.Sequential:
    """Two full layers and an output, whose sigmoid is left to the loss."""
    layers = (
        nn.Linear(channels * PATCH**2, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 64),
        nn.LeakyReLU(0.2),
    )
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(64, 1))


class Refiner(nn.Module):
    """Classifies and regresses enhanced features again, as a correction that starts at zero."""

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(channels * PATCH**2, 128), nn.ReLU())
        self.classes, self.offsets = nn.Linear(128, class_count), nn.Linear(128, 4)
        for parameter in (*self.classes.parameters(), *self.offsets.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, patches: Tensor) -> Prediction:
        hidden = self.hidden(patches)
        return Prediction(self.classes(hidden), self.offsets(hidden))


class EnhancedNetwork(nn.Module):
    """A trained detector and generator, both frozen, and the refiner that learns from them."""

    def __init__(self, detector: FlightNetwork | PyramidNetwork, spec: ModelSpec) -> None:
        super().__init__()
        self.levels = spec.levels
        self.detector = detector.requires_grad_(False)
        self.generator = Generator(detector.feature_channels).requires_grad_(False)
        self.refiner = Refiner(detector.feature_channels, len(spec.labels))

    def train(self, mode: bool = True) -> "EnhancedNetwork":
        super().train(False)
        self.training = mode
        return self

    def forward(self, pixels: Tensor) -> list[Prediction]:
        maps = self.detector.features(pixels)
        first = join_levels(self.detector.predict(maps))
        count = TRAINING_CANDIDATES if self.training else CANDIDATES
        # Padded, so that a fixed count suits an input with fewer cells too.
        spare = [torch.zeros_like(each[:, :1]).expand(-1, count, -1) for each in first]
        first = Prediction(
            torch.cat([first.logits, spare[0] - 100], 1), torch.cat([first.offsets, spare[1]], 1)
        )
        cells = first.logits.amax(dim=2).topk(count, dim=1).indices[..., None]
        places = [cells.expand(-1, -1, each.shape[2]) for each in first]
        chosen = Prediction(
            *(each.gather(1, place) for each, place in zip(first, places, strict=True))
        )

        table = torch.cat(
            [_cell_table(level, each) for level, each in zip(self.levels, maps, strict=True)]
        )
        table = table[cells[..., 0].clamp(max=table.shape[0] - 1)]
        sizes = table[..., 2:].float()
        halves = (
            chosen.offsets[..., 2:].clamp(max=MAX_LOG_SIZE - 2).exp() * sizes * (PRIOR_STRIDES / 2)
        )
        patches = pool_patches(
            maps[0].float(), table[..., :2], chosen.offsets[..., :2] * sizes, halves
        )
        corrections = self.refiner(self.generator(patches))
        parts = zip(first, places, chosen, corrections, strict=True)
        return [
            Prediction(
                *(
                    whole.scatter(1, at, old + change.view_as(old))[:, :-count]
                    for whole, at, old, change in parts
                )
            )
        ]


def _cell_table(level: Level, features: Tensor) -> Tensor:
    """Centre x, centre y and size of each cell, as integers made inside the graph."""
    height, width = features.shape[2:]
    x, y = (
        torch.arange(side * level.split, device=features.device) * level.cell + level.cell // 2
        for side in (width, height)
    )
    x, y = x.view(1, -1, 1, level.split), y.view(-1, 1, level.split, 1)
    zero = x * 0 + y * 0
    return torch.stack([x + zero, y + zero, zero + level.cell], dim=-1).view(-1, 3)
