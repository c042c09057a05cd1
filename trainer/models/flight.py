"""The flight detector: convolutions, ReLU and additions only, so that all of it fuses in INT8."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

from trainer.models.backbones import Trunk
from trainer.models.head import OffsetHead, Prediction
from trainer.models.layers import conv_block
from trainer.models.spec import ModelSpec


class FlightNetwork(nn.Module):
    """Context flows down from stride 32; small objects come out at stride 4, large ones at 16.

    The finest map is at stride 8 and predicts 2×2 cells, for a quarter of a true P2's cost.
    """

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        self.trunk = Trunk(spec.backbone, pretrained)
        at_8, at_16, at_32 = self.trunk.channels
        fine, coarse = min(at_8, 128), min(at_16, 256)
        self.feature_channels = fine
        self.from_32 = conv_block(at_32, at_16, 1)
        self.coarse = conv_block(at_16, coarse)
        self.from_16 = conv_block(coarse, at_8, 1)
        self.fine = nn.Sequential(conv_block(at_8, fine), conv_block(fine, fine))
        self.heads = nn.ModuleList(
            OffsetHead(channels, len(spec.labels), level.split)
            for channels, level in zip((fine, coarse), spec.levels, strict=True)
        )

    def features(self, pixels: Tensor) -> list[Tensor]:
        at_8, at_16, at_32 = self.trunk(pixels)
        coarse = self.coarse(at_16 + interpolate(self.from_32(at_32), scale_factor=2.0))
        fine = self.fine(at_8 + interpolate(self.from_16(coarse), scale_factor=2.0))
        return [fine, coarse]

    def predict(self, maps: list[Tensor]) -> list[Prediction]:
        return [head(each, each) for head, each in zip(self.heads, maps, strict=True)]

    def forward(self, pixels: Tensor) -> list[Prediction]:
        return self.predict(self.features(pixels))
