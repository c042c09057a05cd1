"""The building blocks of our own networks."""

from torch import Tensor, nn


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU, which fuse into one INT8 operation."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def linear_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return conv_block(inputs, outputs, kernel)[:2]


class InvertedResidual(nn.Module):
    """MobileNet's block: widen, filter each channel alone, narrow again, and add the input."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        depthwise = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden, bias=False)
        self.branch = nn.Sequential(
            *conv_block(channels, hidden, 1),
            depthwise,
            nn.BatchNorm2d(hidden),
            nn.ReLU(inplace=True),
            *linear_block(hidden, channels, 1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        total: Tensor = maps + self.branch(maps)
        return total


def is_conv_block(module: nn.Module) -> bool:
    return [type(each) for each in module.children()] == [nn.Conv2d, nn.BatchNorm2d, nn.ReLU]
