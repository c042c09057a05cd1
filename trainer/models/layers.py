"""The building block of our own networks."""

from torch import nn


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU, which fuse into one INT8 operation."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def linear_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return conv_block(inputs, outputs, kernel)[:2]


def is_conv_block(module: nn.Module) -> bool:
    return [type(each) for each in module.children()] == [nn.Conv2d, nn.BatchNorm2d, nn.ReLU]
