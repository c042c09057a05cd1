"""Standing cut-out people on other ground, in other clothes and with a shadow.

Aerial datasets show crowds from afar, mostly under a dull sky. A searcher meets one person close
by, on bare ground and in the sun.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge.arrays import Array
from edge.boxes import intersection
from trainer.training.crops import Crop, Overlay
from trainer.training.cutouts import Cutout
from trainer.training.shadows import figure_shadow, foliage_shadow

HEIGHTS = (28.0, 130.0)
MAX_ENLARGEMENT = 1.35
MAX_PEOPLE = 3
DRESSED_SHARE, SHADOW_SHARE, FOLIAGE_SHARE = 0.5, 0.7, 0.5
DECOY_SHARE = 0.3  # blobs of the same make, so that a pasted edge or a pattern alone means nothing
GARMENTS = ((0.15, 0.55), (0.52, 0.95))  # from and to, in shares of the height

Random = np.random.Generator


class Paster:
    def __init__(self, cutouts: Sequence[Cutout], class_id: int) -> None:
        """`cutouts` are shortest first."""
        self._cutouts, self._class_id = cutouts, class_id
        self._heights = np.array([len(each.alpha) for each in cutouts])

    def populate(self, crop: Crop, random: Random) -> Crop:
        if random.random() < FOLIAGE_SHARE:
            crop = replace(crop, overlays=(foliage_shadow(crop.place, random), *crop.overlays))
        taken = crop.boxes
        for _ in range(random.integers(1, MAX_PEOPLE + 1)):
            figure, is_decoy = self._figure(random), random.random() < DECOY_SHARE
            figure = _as_blob(figure, random) if is_decoy else figure
            size = np.array(figure.alpha.shape[::-1])
            room = crop.place[2:] - crop.place[:2] - size
            corners = crop.place[:2] + (random.random((8, 2)) * room).astype(int)
            places = np.hstack([corners, corners + size])
            free = places[~intersection(places[:, None], taken).any(axis=1)]
            if room.min() < 0 or not len(free):
                continue
            box = free[:1].astype(np.float32)
            taken = np.concatenate([taken, box])
            is_sunny = random.random() < SHADOW_SHARE
            shadow = [figure_shadow(figure.alpha, free[0], random)] if is_sunny else []
            alpha = figure.alpha[..., None]
            body = Overlay(int(free[0, 0]), int(free[0, 1]), 1 - alpha, figure.pixels * alpha)
            crop = replace(crop, overlays=(*shadow, *crop.overlays, body))
            if not is_decoy:
                class_ids = np.append(crop.class_ids, np.int32(self._class_id))
                crop = replace(crop, boxes=np.concatenate([crop.boxes, box]), class_ids=class_ids)
        return crop

    def _figure(self, random: Random) -> Cutout:
        tallest = min(HEIGHTS[1], self._heights[-1] * MAX_ENLARGEMENT)
        height = int(HEIGHTS[0] * (tallest / HEIGHTS[0]) ** random.random() ** 0.7)
        first = int(np.searchsorted(self._heights, height / MAX_ENLARGEMENT))
        source = self._cutouts[int(random.integers(first, len(self._cutouts)))]
        aspect = source.alpha.shape[1] / source.alpha.shape[0] * 1.15 ** random.uniform(-1, 1)
        size, step = (max(round(height * aspect), 2), height), random.choice([-1, 1])
        pixels, alpha = (cv2.resize(each[:, ::step], size) for each in source)
        colours = pixels.astype(np.float32)
        colours += random.uniform(0, 1.2) * (colours - cv2.GaussianBlur(colours, (5, 5), 1.2))
        colours = (colours - colours.mean()) * random.uniform(0.9, 1.4) + colours.mean()
        for band, share in zip(GARMENTS, (DRESSED_SHARE, DRESSED_SHARE / 3), strict=True):
            if random.random() < share:
                _dress(colours[round(band[0] * height) : round(band[1] * height)], height, random)
        return Cutout(np.clip(colours, 0, 255), alpha)


def _dress(garment: Array, height: int, random: Random) -> None:
    """Dye it plain, striped, checked or blotched, and keep its folds."""
    rows, columns = np.indices(garment.shape[:2], np.float32)

    def wave() -> Array:
        angle = random.choice([0, np.pi / 2]) + random.normal(0, 0.3)
        along = rows * np.cos(angle) + columns * np.sin(angle)
        period = max(height * random.uniform(0.04, 0.16), 2.5)
        return np.sin(along * (2 * np.pi / period) + random.uniform(0, 7))

    waves = [wave() for _ in range(random.choice([0, 1, 1, 2, 4]))]
    mix = np.clip(0.5 + 1.5 * sum(waves, np.zeros_like(rows)), 0, 1)[..., None] * bool(waves)
    first, second = random.uniform(0, 255, (2, 1)) + random.normal(0, 50, (2, 3))
    light = garment.mean(axis=2, keepdims=True) + 60
    garment[:] = (first + (second - first) * mix) * np.clip(light / light.mean(), 0.5, 1.3)


def _as_blob(figure: Cutout, random: Random) -> Cutout:
    """Its torso's cloth, in a shape that is no person's."""
    height = len(figure.alpha)
    size = tuple(np.maximum(height * random.uniform((0.35, 0.2), (1.0, 0.6)), 4).astype(int))
    torso = figure.pixels[round(0.2 * height) : round(0.5 * height)]
    bumps = np.pad(random.uniform(0.3, 1.2, (3, 3)).astype(np.float32), 1)
    alpha = np.clip((cv2.resize(bumps, size, interpolation=cv2.INTER_CUBIC) - 0.4) * 12, 0, 1)
    extra = (0, max(size[1] - len(torso), 0)), (0, max(size[0] - torso.shape[1], 0)), (0, 0)
    return Cutout(np.pad(torso, extra, "symmetric")[: size[1], : size[0]], alpha)
