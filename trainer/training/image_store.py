"""Decoded images on the training device, kept only as far as they fit."""

import threading
from functools import lru_cache
from pathlib import Path

import cv2
import psutil
import torch
from torch import Tensor

from edge.images import read_image

MEMORY_SHARE = 0.5


@lru_cache(maxsize=1)
def shared_store(long_side: int, device: torch.device, local_ranks: int) -> "ImageStore":
    """One store for the process, so that a series of runs decodes each image once."""
    return ImageStore(long_side, device, _cache_budget(device, local_ranks))


def _cache_budget(device: torch.device, local_ranks: int) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0] * MEMORY_SHARE)
    return int(psutil.virtual_memory().available * MEMORY_SHARE / local_ranks)


class ImageStore:
    def __init__(self, long_side: int, device: torch.device, budget: int) -> None:
        self._long_side, self._device = long_side, device
        self._cache: dict[Path, Tensor] = {}
        self._lock = threading.Lock()
        self.free_bytes = budget

    def __getitem__(self, path: Path) -> Tensor:
        """Height × width × BGR, at most `long_side` across. Safe to call from several threads."""
        if (cached := self._cache.get(path)) is not None:
            return cached
        pixels = read_image(path)
        while (scale := max(self._long_side / max(pixels.shape), 0.5)) < 1:
            # Steps of at most a half keep bilinear scaling free of aliasing, and are fast.
            height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
            pixels = cv2.resize(pixels, (width, height))
        image = torch.from_numpy(pixels).to(self._device)
        # Draws are random, so evicting one image for another would gain nothing.
        with self._lock:
            if path not in self._cache and image.numel() <= self.free_bytes:
                self.free_bytes -= image.numel()
                self._cache[path] = image
        return image
