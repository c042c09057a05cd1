"""Silencing whole channels in training, so that a small dataset is not learnt by heart."""

import numpy as np
import torch
from torch import Tensor, nn

from edge.errors import UserError
from trainer.models.layers import is_conv_block

MIN_CHANNELS = 96  # narrower blocks have none to spare


class ChannelDropout:
    """Acts on the network's wide blocks from now on, but not on copies made before."""

    def __init__(self, network: nn.Module, share: float) -> None:
        self._share, self._random = share, np.random.default_rng(0)
        blocks = [
            each
            for each in network.modules()
            if is_conv_block(each) and max(each.get_parameter("0.weight").shape) >= MIN_CHANNELS
        ]
        if not blocks:
            raise UserError("--dropout is for the flight network only. Leave it out.")
        for block in blocks:
            block.register_forward_hook(self._drop)

    def seed(self, *numbers: int) -> None:
        self._random = np.random.default_rng(numbers)

    def _drop(self, _block: nn.Module, _inputs: object, maps: Tensor) -> Tensor:
        kept = self._random.random((*maps.shape[:2], 1, 1)) >= self._share
        return maps * torch.from_numpy(kept / (1 - self._share)).to(maps, non_blocking=True)
