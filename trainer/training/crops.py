"""Choosing training crops and moving their labels. Pixels are not touched here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.boxes import areas
from trainer.data.dataset import Sample
from trainer.training.recipe import Recipe

AROUND_OBJECT_SHARE = 0.75
MAX_STRETCH = 1.15
CLOSE_UP = (
    2.0  # beyond the usual zoom: aerial datasets have few of the large objects of a low flight
)
MIN_VISIBLE = 0.4
MASK_CELL = 4


class Overlay(NamedTuple):
    """Laid over a crop, whose pixels become pixel × `kept` + `added`."""

    left: int
    top: int
    kept: Array
    added: Array


@dataclass(frozen=True, eq=False)
class Crop:
    """`window` (xyxy, in fractions of the image) is scaled to fill `place` (xyxy, in pixels)."""

    image: Path
    window: Array
    place: Array
    mirrored: bool
    boxes: Array
    class_ids: Array
    counted: Array  # mask of MASK_CELL squares whose background counts in the loss
    overlays: tuple[Overlay, ...] = ()


class Source(NamedTuple):
    """Images and their share of the crops. With `spots` (image, x, y), crops hold one of those."""

    samples: Sequence[Sample]
    share: float
    spots: Array | None = None


class CropPlanner:
    """Draws square crops, mostly around objects and more often around those of rare classes."""

    def __init__(self, source: Source, size: int, recipe: Recipe) -> None:
        self.samples = samples = source.samples
        self._spots = source.spots
        self._size, self._recipe = size, recipe
        counts = [len(sample.boxes) for sample in samples]
        self._image_of = np.repeat(np.arange(len(samples)), counts)
        self._first_box = np.cumsum(counts) - counts
        class_ids = np.concatenate([sample.class_ids for sample in samples])
        # Without the second factor a few crowded images would fill most batches.
        weights = np.bincount(class_ids)[class_ids] ** -recipe.rare_classes
        self._cumulative = np.cumsum(weights * np.repeat(counts, counts) ** -0.3)

    def _aim(self, random: np.random.Generator) -> tuple[int, Array]:
        """An image, and a point in it."""
        if self._spots is not None:
            spot = random.choice(self._spots)
            return int(spot[0]), spot[1:]
        if len(self._cumulative) and random.random() < AROUND_OBJECT_SHARE:
            chosen = np.searchsorted(self._cumulative, random.random() * self._cumulative[-1])
            index = int(self._image_of[chosen])
            return index, self.samples[index].boxes[chosen - self._first_box[index]].reshape(
                2, 2
            ).mean(0)
        index = int(random.integers(len(self.samples)))
        return index, random.random(2) * (self.samples[index].width, self.samples[index].height)

    def draw(self, random: np.random.Generator) -> Crop:
        index, focus = self._aim(random)
        sample, side = self.samples[index], self._recipe.crop
        image = np.array([sample.width, sample.height])
        stretch = MAX_STRETCH ** (random.uniform(-0.5, 0.5) * np.array([1, -1]))
        zoom = self._recipe.zoom ** random.uniform(-1, 1)
        if random.random() < self._recipe.close_ups:
            zoom = self._recipe.zoom * CLOSE_UP ** random.random()
        scale = self._size / image.max() * zoom * stretch

        extent = np.clip(np.round(image * scale), 1, side)
        span = np.minimum(np.maximum(np.round(extent / scale), 1), image)
        corner = np.clip(np.round(focus - random.uniform(0.1, 0.9, 2) * span), 0, image - span)
        origin = np.floor(random.random(2) * (side - extent + 1))
        place = np.concatenate([origin, origin + extent])
        mirrored = bool(random.random() < 0.5)

        def move(boxes: Array) -> Array:
            inside = (np.clip(boxes.reshape(-1, 2, 2), 0, image) - corner) * (extent / span)
            if mirrored:
                inside[..., 0] = extent[0] - inside[:, ::-1, 0]
            return (inside + origin).reshape(-1, 4)

        def cut(boxes: Array) -> Array:
            return np.clip(boxes, place[[0, 1, 0, 1]], place[[2, 3, 2, 3]])

        whole = move(sample.boxes)
        boxes = cut(whole)
        usable = areas(boxes) > MIN_VISIBLE * areas(whole)
        unsure = np.concatenate(
            [cut(move(sample.ignored)), cut(move(sample.others)), boxes[~usable]]
        )
        return Crop(
            sample.path,
            np.concatenate([corner, corner + span]) / np.tile(image, 2),
            place.astype(int),
            mirrored,
            boxes[usable].astype(np.float32),
            sample.class_ids[usable],
            _mask_outside(unsure[areas(unsure) > 0], side),
        )


def _mask_outside(regions: Array, side: int) -> Array:
    mask = np.ones((side // MASK_CELL, side // MASK_CELL), bool)
    for left, top, right, bottom in (regions / MASK_CELL).tolist():
        mask[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = False
    return mask
