"""Sharp shadows to lay over a crop. A network that never met them takes them for people."""

import cv2
import numpy as np

from edge.arrays import Array
from trainer.training.crops import Overlay

UPRIGHT_SHARE = 0.5  # a shadow that rises in the picture looks most like a second person
UPRIGHT_LEAN = (0.3, 0.9)  # radians; with less, the figure hides it
FOLIAGE_SIDES, LEAF_SIDES = (60, 240), (4.0, 12.0)
SKYLIGHT = np.array([0.25, 0.07, 0], np.float32)  # at most: the sky lights shade in blue


def figure_shadow(outline: Array, box: Array, random: np.random.Generator) -> Overlay:
    """The outline laid on the ground from the feet, in any direction."""
    height, width = outline.shape
    angle, length = random.uniform(0, 2 * np.pi), random.uniform(0.4, 1.4)
    across = np.array([np.sin(angle), -np.cos(angle)])
    if random.random() < UPRIGHT_SHARE:
        angle = -np.pi / 2 + random.choice([-1, 1]) * random.uniform(*UPRIGHT_LEAN)
        length, across = random.uniform(0.9, 1.4), np.array([1.0, 0.0])  # each leg keeps its foot
    across *= random.uniform(0.7, 1.2)
    along = -length * np.array([np.cos(angle), 0.8 * np.sin(angle)])
    matrix, feet = np.column_stack([across, along]), np.array([width / 2, 0.96 * height])
    corners = (np.array([[0, 0], [width, 0], [0, height], [width, height]]) - feet) @ matrix.T
    first, last = np.floor(corners.min(0) - 3).astype(int), np.ceil(corners.max(0) + 3).astype(int)
    warp = np.column_stack([matrix, -matrix @ feet - first])
    shape = cv2.warpAffine(outline, warp, tuple((last - first).tolist()))
    return _darken(shape, box[:2] + feet + first, random)


def foliage_shadow(place: Array, random: np.random.Generator) -> Overlay:
    """Clumps of leaves, with their centre anywhere in `place`."""
    side, leaf = int(random.integers(*FOLIAGE_SIDES)), random.uniform(*LEAF_SIDES)

    def noise(grain: float) -> Array:
        cells = random.standard_normal((int(side / grain) + 2,) * 2, np.float32)
        return cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC)

    reach = np.linspace(-1, 1, side, dtype=np.float32) ** 4
    density = noise(5 * leaf) + 0.6 * noise(leaf) + 0.3 - 4 * (reach + reach[:, None])
    centre = random.uniform(place[:2], place[2:])
    return _darken(np.clip(4 * density, 0, 1), centre - side / 2, random)


def _darken(shape: Array, corner: Array, random: np.random.Generator) -> Overlay:
    shade = cv2.GaussianBlur(shape, (5, 5), random.uniform(0.4, 1.5)) * random.uniform(0.35, 0.85)
    kept = 1 - shade[..., None] * (1 - SKYLIGHT * random.random())
    left, top = corner.astype(int).tolist()
    return Overlay(left, top, kept, np.zeros_like(kept))
