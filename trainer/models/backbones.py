"""ImageNet backbones from timm, adapted to centred BGR input, and two faster ones of our own."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from edge.errors import UserError
from edge.inference.fit import PIXEL_CENTRE, PIXEL_SCALE
from trainer.models.layers import InvertedResidual, conv_block, linear_block
from trainer.models.spec import Backbone

TIMM_NAMES: dict[Backbone, str] = {
    "mobilenetv4": "mobilenetv4_conv_small.e2400_r224_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.a1_in1k",
}
MOBILENET_BLOCKS_AT_STRIDE_32 = 3
# Each of our own backbones, and those whose features it can learn to give.
LEARNS_FROM = {"slim": ("lean", "mobilenetv4"), "lean": ("mobilenetv4",)}


class Trunk(nn.Module):
    """Features at strides 8, 16 and 32, with `channels` channels."""

    def __init__(self, backbone: Backbone, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.channels: tuple[int, ...] = (64, 96, 128)
        if backbone in LEARNS_FROM:
            stages = _slim_stages() if backbone == "slim" else _lean_stages(pretrained)
            stem = conv_block(3, 32, 6, stride=4)
        elif backbone == "mobilenetv4":
            source = _create(backbone, pretrained)
            stem, blocks = _frozen_stem(source, source.conv_stem), source.blocks
            stages = [blocks[:2], blocks[2], blocks[3][:MOBILENET_BLOCKS_AT_STRIDE_32]]
        else:
            source = _create(backbone, pretrained)
            stem = _frozen_stem(source, source.conv1).append(source.maxpool)
            stages = [nn.Sequential(source.layer1, source.layer2), source.layer3, source.layer4]
            self.channels = tuple(info["num_chs"] for info in source.feature_info[2:])
        self.stem = stem
        self.stages = nn.ModuleList(stages)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features, maps = self.stem(pixels), []
        for stage in self.stages:
            features = stage(features)
            maps.append(features)
        return maps


def _lean_stages(pretrained: bool) -> list[nn.Module]:
    """MobileNet without what is slow in INT8: its stride-2 map and its large depthwise layers.

    The layers that it keeps also keep their names, so that their weights carry over.
    """
    blocks = _create("mobilenetv4", pretrained).blocks
    blocks[2][0] = nn.Sequential(conv_block(64, 128, stride=2), linear_block(128, 96, 1))
    at_32 = conv_block(96, 128, stride=2), conv_block(128, 128), linear_block(128, 128)
    return [blocks[1:2], blocks[2][:5], nn.Sequential(*at_32)]


def _slim_stages() -> list[nn.Module]:
    """The lean backbone's layers, with fewer channels between them."""
    residuals = [InvertedResidual(96, 128) for _ in range(4)]
    return [
        nn.Sequential(conv_block(32, 64, stride=2), conv_block(64, 64, 1)),
        nn.Sequential(conv_block(64, 96, stride=2), linear_block(96, 96, 1), *residuals),
        nn.Sequential(conv_block(96, 64, stride=2), conv_block(64, 64), linear_block(64, 128)),
    ]


def _create(backbone: Backbone, pretrained: bool) -> Any:
    try:
        return timm.create_model(TIMM_NAMES[backbone], pretrained=pretrained)
    except Exception as error:  # the hub client's errors share no base class
        if not pretrained:
            raise
        raise UserError(
            f"Cannot download timm/{TIMM_NAMES[backbone]} from huggingface.co "
            f"({type(error).__name__}). Check the network, or start from a checkpoint with --from."
        ) from error


@torch.no_grad()
def _frozen_stem(source: Any, first: nn.Conv2d) -> nn.Sequential:
    """The first convolution with ImageNet's normalisation and its batch norm folded in.

    It stays frozen: its output is the largest tensor of a step, and edges need no retraining.
    """
    norm = source.bn1
    weight, bias = fuse_conv_bn_weights(
        first.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    mean, deviation = (
        torch.tensor(source.pretrained_cfg[k]).view(3, 1, 1) * 255 for k in ("mean", "std")
    )
    side = first.kernel_size[0]
    stem = nn.Conv2d(3, first.out_channels, side, stride=2, padding=side // 2)
    stem.weight.copy_((weight / deviation / PIXEL_SCALE).flip(1))
    stem.bias = nn.Parameter(bias + (weight * (PIXEL_CENTRE - mean) / deviation).sum((1, 2, 3)))
    return nn.Sequential(stem, nn.ReLU(inplace=True)).requires_grad_(False)


class _DenseThenStrided(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        dense = functional.conv2d(input, self.weight, self.bias, 1, self.padding, 1, self.groups)
        return functional.avg_pool2d(dense, 1, self.stride)


def avoid_slow_cpu_gradients(network: nn.Module) -> None:
    """Steer round the depthwise gradients that oneDNN has no fast kernel for.

    They took half of a CPU step. Strided ones run at stride 1 and are then subsampled, which
    gives the same numbers; 5×5 kernels, under 4% of the weights, stay as they are.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            if layer.stride[0] > 1:
                layer.__class__ = _DenseThenStrided
            if layer.kernel_size[0] > 3:
                layer.requires_grad_(False)
