"""Decoded images on the training device, kept only as far as they fit."""

import threading
from collections.abc import Sequence

import cv2
import psutil
import torch
from torch import Tensor

from edge.images import read_image
from trainer.data.dataset import Sample

MEMORY_SHARE = 0.5


def cache_budget(device: torch.device, local_ranks: int) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0] * MEMORY_SHARE)
    return int(psutil.virtual_memory().available * MEMORY_SHARE / local_ranks)


class ImageStore:
    def __init__(
        self, samples: Sequence[Sample], long_side: int, device: torch.device, budget: int
    ) -> None:
        self._samples, self._long_side, self._device = samples, long_side, device
        self._cache: dict[int, Tensor] = {}
        self._lock = threading.Lock()
        self.free_bytes = budget

    def __getitem__(self, index: int) -> Tensor:
        """Height × width × BGR, at most `long_side` across. Safe to call from several threads."""
        if (cached := self._cache.get(index)) is not None:
            return cached
        pixels = read_image(self._samples[index].path)
        while (scale := max(self._long_side / max(pixels.shape), 0.5)) < 1:
            # Steps of at most a half keep bilinear scaling free of aliasing, and are fast.
            height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
            pixels = cv2.resize(pixels, (width, height))
        image = torch.from_numpy(pixels).to(self._device)
        # Draws are random, so evicting one image for another would gain nothing.
        with self._lock:
            if index not in self._cache and image.numel() <= self.free_bytes:
                self.free_bytes -= image.numel()
                self._cache[index] = image
        return image
