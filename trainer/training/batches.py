"""Training batches. Each depends only on the seed, rank and step, so runs resume exactly."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edge.arrays import Array
from trainer.training.augment import paint_crops, random_colour_maps, recolour, restyle
from trainer.training.crops import Crop, CropPlanner, Source
from trainer.training.hardware import Hardware
from trainer.training.image_store import shared_store
from trainer.training.paste import Paster
from trainer.training.recipe import Recipe

MAX_PLANNING_PROCESSES = 4


@dataclass(frozen=True)
class Batch:
    pixels: Tensor
    boxes: Tensor  # the objects of all crops, in one list
    class_ids: Tensor
    crop_of: Tensor  # which crop each object is in
    counted: Tensor  # crops × rows × columns; false over ignored regions
    names: list[str]
    pasted: tuple[int, ...] = ()  # the crops that hold pasted people


@dataclass(frozen=True)
class Plan:
    crops: list[Crop]
    random: np.random.Generator  # goes on to choose the colours


class Plans(Dataset[Plan]):
    """The part of each step's batch that needs neither the images nor the device."""

    def __init__(
        self, sources: Sequence[Source], size: int, recipe: Recipe, rank: int, paster: Paster | None
    ) -> None:
        self._recipe, self._rank, self._paster = recipe, rank, paster
        self._planners = [CropPlanner(each, size, recipe) for each in sources]
        shares = np.array([each.share for each in sources])
        self._shares = shares / shares.sum()

    def __getitem__(self, step: int) -> Plan:
        recipe = self._recipe
        random = np.random.default_rng([recipe.seed, self._rank, step])
        sources = random.choice(len(self._planners), recipe.batch, p=self._shares)
        crops = [self._planners[source].draw(random) for source in sources]
        if paster := self._paster:
            crops = [
                paster.populate(crop, random) if random.random() < recipe.pasted_share else crop
                for crop in crops
            ]
        return Plan(crops, random)

    def from_processes(self, first_step: int) -> Iterable[Plan]:
        """A thread would hold the interpreter's lock while the step waits to launch kernels."""
        processes = min(os.cpu_count() or 1, MAX_PLANNING_PROCESSES)
        return DataLoader(self, batch_size=None, sampler=count(first_step), num_workers=processes)


class BatchMaker:
    def __init__(
        self,
        sources: Sequence[Source],
        size: int,
        recipe: Recipe,
        hardware: Hardware,
        paster: Paster | None = None,
    ) -> None:
        self._recipe, self._hardware = recipe, hardware
        self._plans = Plans(sources, size, recipe, hardware.rank, paster)
        self._store = shared_store(round(size * recipe.zoom), hardware.device, hardware.local_ranks)
        self._decoders = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))

    def batch(self, step: int) -> Batch:
        return self._paint(self._plans[step])

    def stream(self, first_step: int) -> Iterator[Batch]:
        if self._hardware.device.type == "cpu":  # the step already uses every core
            return map(self.batch, count(first_step))
        return self._painted_ahead(self._plans.from_processes(first_step))

    def _painted_ahead(self, plans: Iterable[Plan]) -> Iterator[Batch]:
        # On the step's own stream, each small upload would wait for all the step's kernels.
        learning = torch.cuda.current_stream(self._hardware.device)
        painting = torch.cuda.Stream(self._hardware.device)
        upcoming = iter(plans)

        def paint() -> Batch:
            with torch.cuda.stream(painting):
                batch = self._paint(next(upcoming))
            painting.synchronize()
            for each in vars(batch).values():
                if isinstance(each, Tensor):
                    each.record_stream(learning)
            return batch

        with ThreadPoolExecutor(1) as ahead:
            pending = ahead.submit(paint)
            while True:
                ready, pending = pending.result(), ahead.submit(paint)
                yield ready

    def _paint(self, plan: Plan) -> Batch:
        recipe, hardware, crops, random = self._recipe, self._hardware, plan.crops, plan.random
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
