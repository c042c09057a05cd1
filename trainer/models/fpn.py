"""The sample-balance paper's detector: an FPN from P3 to P7 under one shared Offset-Head."""

from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from trainer.models.backbones import Trunk
from trainer.models.head import OffsetHead, Prediction
from trainer.models.spec import ModelSpec

CHANNELS = 256
TOWER_DEPTH = 4


class Tower(nn.Module):
    """Convolutions shared by all levels.

    Each level has its own batch norm where FCOS has group norm, which would not fold for INT8.
    """

    def __init__(self, level_count: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, bias=False) for _ in range(TOWER_DEPTH)
        )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(CHANNELS) for _ in range(TOWER_DEPTH * level_count)
        )

    def forward(self, features: Tensor, level: int) -> Tensor:
        for depth, convolution in enumerate(self.convolutions):
            features = relu(self.norms[level * TOWER_DEPTH + depth](convolution(features)))
        return features


class PyramidNetwork(nn.Module):
    feature_channels = CHANNELS

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk(spec.backbone, pretrained)
        self.lateral = nn.ModuleList(nn.Conv2d(each, CHANNELS, 1) for each in self.trunk.channels)
        self.smooth = nn.ModuleList(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(3))
        self.to_p6 = nn.Conv2d(CHANNELS, CHANNELS, 3, stride=2, padding=1)
        self.to_p7 = nn.Conv2d(CHANNELS, CHANNELS, 3, stride=2, padding=1)
        self.class_tower = Tower(len(spec.levels))
        self.box_tower = Tower(len(spec.levels))
        self.head = OffsetHead(CHANNELS, len(spec.labels), kernel=3)

    def features(self, pixels: Tensor) -> list[Tensor]:
        maps = [
            lateral(each) for lateral, each in zip(self.lateral, self.trunk(pixels), strict=True)
        ]
        for level in 1, 0:
            maps[level] = maps[level] + interpolate(maps[level + 1], scale_factor=2.0)
        maps = [smooth(each) for smooth, each in zip(self.smooth, maps, strict=True)]
        p6 = self.to_p6(maps[-1])
        return [*maps, p6, self.to_p7(relu(p6))]

    def predict(self, maps: list[Tensor]) -> list[Prediction]:
        return [
            self.head(self.class_tower(each, level), self.box_tower(each, level))
            for level, each in enumerate(maps)
        ]

    def forward(self, pixels: Tensor) -> list[Prediction]:
        return self.predict(self.features(pixels))
