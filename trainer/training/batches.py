"""Training batches. Each depends only on the seed, rank and step, so runs resume exactly."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from edge.arrays import Array
from trainer.training.augment import paint_crops, random_colour_maps, recolour, restyle
from trainer.training.crops import CropPlanner, Source
from trainer.training.hardware import Hardware
from trainer.training.image_store import shared_store
from trainer.training.paste import Paster
from trainer.training.recipe import Recipe


@dataclass(frozen=True)
class Batch:
    pixels: Tensor
    boxes: Tensor  # the objects of all crops, in one list
    class_ids: Tensor
    crop_of: Tensor  # which crop each object is in
    counted: Tensor  # crops × rows × columns; false over ignored regions
    names: list[str]
    pasted: tuple[int, ...] = ()  # the crops that hold pasted people


class BatchMaker:
    def __init__(
        self,
        sources: Sequence[Source],
        size: int,
        recipe: Recipe,
        hardware: Hardware,
        paster: Paster | None = None,
    ) -> None:
        self._recipe, self._hardware, self._paster = recipe, hardware, paster
        self._planners = [CropPlanner(each, size, recipe) for each in sources]
        shares = np.array([each.share for each in sources])
        self._shares = shares / shares.sum()
        self._store = shared_store(round(size * recipe.zoom), hardware.device, hardware.local_ranks)
        self._decoders = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))

    def batch(self, step: int) -> Batch:
        recipe, hardware = self._recipe, self._hardware
        random = np.random.default_rng([recipe.seed, hardware.rank, step])
        sources = random.choice(len(self._planners), recipe.batch, p=self._shares)
        crops = [self._planners[source].draw(random) for source in sources]
        if paster := self._paster:
            crops = [
                paster.populate(crop, random) if random.random() < recipe.pasted_share else crop
                for crop in crops
            ]
        images = list(self._decoders.map(self._store.__getitem__, [crop.image for crop in crops]))
        # Crops come in no order, so the first few are as good as any.
        restyled = np.arange(len(crops)) < random.binomial(len(crops), recipe.restyled_share)
        colours = random_colour_maps(random, len(crops), restyled)
        pixels = recolour(paint_crops(crops, images, recipe.crop), *colours, hardware.dtype)
        for index in np.flatnonzero(restyled):
            restyle(pixels[index], random)

        def on_device(array: Array) -> Tensor:
            return torch.from_numpy(array).to(hardware.device)

        return Batch(
            pixels,
            on_device(np.concatenate([crop.boxes for crop in crops])),
            on_device(np.concatenate([crop.class_ids for crop in crops])).long(),
            on_device(np.repeat(np.arange(len(crops)), [len(crop.boxes) for crop in crops])),
            on_device(np.stack([crop.counted for crop in crops])),
            [crop.image.name for crop in crops],
            tuple(index for index, crop in enumerate(crops) if crop.overlays),
        )

    def stream(self, first_step: int) -> Iterator[Batch]:
        if self._hardware.device.type == "cpu":  # the step already uses every core
            yield from map(self.batch, count(first_step))
        with ThreadPoolExecutor(1) as ahead:
            pending = ahead.submit(self.batch, first_step)
            for step in count(first_step + 1):
                ready, pending = pending.result(), ahead.submit(self.batch, step)
                yield ready
