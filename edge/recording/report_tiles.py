"""The part of an offline map that a report takes with it."""

import base64
from collections.abc import Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from edge.ground.tiles import MAX_ZOOM, Tiles

MAX_TILES = 400
MARGIN = 2  # tiles around the flight
MERCATOR_LIMIT = 85.05


def tiles_around(tiles: Tiles, places: Sequence[tuple[float, float]]) -> dict[str, Any] | None:
    """From the coarsest zoom to the finest that keeps the page small."""
    north, east = np.array(places).T
    down = np.arcsinh(np.tan(np.radians(north.clip(-MERCATOR_LIMIT, MERCATOR_LIMIT)))) / np.pi
    shares = np.array([east / 360 + 0.5, (1 - down) / 2])
    pictures: dict[str, str] = {}
    zooms = []
    coarsest, finest = cast(list[int], tiles.zooms)
    for zoom in range(max(coarsest, 0), min(finest, MAX_ZOOM) + 1):
        first = np.maximum(shares.min(axis=1) * 2**zoom - MARGIN, 0).astype(int)
        ends = (shares.max(axis=1) * 2**zoom).astype(int) + MARGIN + 1
        if len(pictures) + np.prod(ends - first, dtype=float) > MAX_TILES:
            break
        for column, row in product(*map(range, first, ends)):
            if tile := tiles.get(zoom, column, row):
                encoded = base64.b64encode(tile[1]).decode()
                pictures[f"{zoom}/{column}/{row}"] = f"data:{tile[0]};base64,{encoded}"
                zooms.append(zoom)
    return {"zooms": [zooms[0], zooms[-1]], "pictures": pictures} if zooms else None
