"""From a spec to a network, and from uint8 frames to its input."""

import torch
from torch import Tensor

from edge.inference.fit import PIXEL_CENTRE, PIXEL_SCALE
from trainer.models.flight import FlightNetwork
from trainer.models.fpn import PyramidNetwork
from trainer.models.spec import ModelSpec
from trainer.models.weight_gan import EnhancedNetwork

Network = FlightNetwork | PyramidNetwork | EnhancedNetwork


def build_network(spec: ModelSpec, pretrained: bool = False) -> Network:
    network = (FlightNetwork if spec.architecture == "flight" else PyramidNetwork)(spec, pretrained)
    network.to(memory_format=torch.channels_last)
    return EnhancedNetwork(network, spec) if spec.weight_gan else network


def plain_network(network: Network) -> FlightNetwork | PyramidNetwork:
    return network.detector if isinstance(network, EnhancedNetwork) else network


def normalise(frames: Tensor) -> Tensor:
    """uint8 batch × height × width × BGR, as the network's input."""
    return ((frames.float() - PIXEL_CENTRE) * PIXEL_SCALE).permute(0, 3, 1, 2)
