"""Drawing on a picture in metres."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Array, Frame

SUBPIXEL_BITS = 4
GRAIN_TILE = 512


class Painter:
    def __init__(
        self, east: float, south: float, metres_per_pixel: float, random: np.random.Generator
    ) -> None:
        self.random = random
        self.sun = random.uniform(-0.6, 0.6, 2)  # metres of shadow per metre of height
        self._scale = 1 / metres_per_pixel
        self._picture = np.zeros(
            (round(south * self._scale), round(east * self._scale), 3), np.uint8
        )
        self._claimed = np.empty((0, 3))

    def vary(self, colour: ArrayLike, spread: float = 10) -> Array:
        shift = self.random.normal(0, spread / 2) + self.random.normal(0, spread / 4, 3)
        return np.clip(np.asarray(colour) + shift, 0, 255)

    def is_free(self, place: Array, radius: float) -> bool:
        gaps = np.linalg.norm(self._claimed[:, :2] - place, axis=1) - self._claimed[:, 2]
        return bool((gaps > radius).all())

    def claim(self, place: Array, radius: float) -> bool:
        """Reserve a circle of ground, unless it touches another."""
        if free := self.is_free(place, radius):
            self._claimed = np.vstack([self._claimed, [*place, radius]])
        return free

    def fill(self, outline: Array, colour: ArrayLike) -> None:
        cv2.fillConvexPoly(
            self._picture, self._fixed(outline), _scalar(colour), cv2.LINE_AA, SUBPIXEL_BITS
        )

    def line(self, points: Array, colour: ArrayLike, width: float) -> None:
        thickness = max(round(width * self._scale), 1)
        cv2.polylines(
            self._picture,
            [self._fixed(points)],
            False,
            _scalar(colour),
            thickness,
            cv2.LINE_AA,
            SUBPIXEL_BITS,
        )

    def disc(self, centre: Array, radius: float, colour: ArrayLike) -> None:
        x, y, size = self._fixed(np.array([*centre, radius])).tolist()
        cv2.circle(self._picture, (x, y), size, _scalar(colour), -1, cv2.LINE_AA, SUBPIXEL_BITS)

    def shadow(self, outline: Array, height: float) -> None:
        swept = np.concatenate([outline, outline + self.sun * height]) * self._scale
        hull = cv2.convexHull(swept.astype(np.int32))[:, 0]
        (left, top), (right, bottom) = np.maximum(hull.min(0), 0), np.maximum(hull.max(0) + 1, 0)
        patch = self._picture[top:bottom, left:right]
        if patch.size:
            cover = np.zeros(patch.shape[:2], np.uint8)
            cv2.fillConvexPoly(cover, (hull - (left, top)).astype(np.int32), (255,), cv2.LINE_AA)
            patch[:] = patch * (1 - cover[..., None] * np.float32(0.45 / 255))

    def weather(self) -> None:
        """Mottle all that is drawn so far, in broad patches and in fine grain."""
        height, width = self._picture.shape[:2]
        patches = self.random.normal(20, 6, (height // 90 + 2, width // 90 + 2, 1))
        tile = self.random.normal(20, 5, (GRAIN_TILE, GRAIN_TILE, 1))
        broad, fine = (
            each.clip(0, 40).astype(np.uint8).repeat(3, axis=2) for each in (patches, tile)
        )
        grain = np.tile(fine, (height // GRAIN_TILE + 1, width // GRAIN_TILE + 1, 1))[
            :height, :width
        ]
        noise = cv2.add(cv2.resize(broad, (width, height), interpolation=cv2.INTER_CUBIC), grain)
        cv2.addWeighted(self._picture, 1, noise, 1, -40, dst=self._picture)

    def finish(self) -> Frame:
        return cv2.GaussianBlur(self._picture, (3, 3), 0.7)

    def _fixed(self, metres: Array) -> Array:
        return np.round(metres * self._scale * 2**SUBPIXEL_BITS).astype(np.int32)


def _scalar(colour: ArrayLike) -> list[float]:
    return [float(each) for each in np.clip(np.asarray(colour), 0, 255)]
