"""The ground's height from an offline file, and where rays meet it."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge.arrays import Array
from edge.errors import UserError
from edge.geo.earth import moved

MAX_CELLS = 64_000_000
LOWEST, HIGHEST = -500, 9000  # anything else marks a void
STEPS = np.concatenate([[0], np.geomspace(4, 2000, 80)])  # metres along a ray
FINE_STEPS = np.linspace(0, 1, 6)
PIXEL_SCALE, TIE_POINT, GEO_KEYS = 33550, 33922, 34735
MODEL_KEY, GEOGRAPHIC, RASTER_KEY, PIXEL_IS_POINT = 1024, 2, 1025, 2


@dataclass(frozen=True, eq=False)
class Elevation:
    grid: Array  # metres above sea level, north at the top
    corner: Array  # the place of grid[0, 0]
    step: Array  # degrees a row and a column

    def at(self, places: Array) -> Array:
        """NaN outside the file and in its voids."""
        cells = (places - self.corner) / self.step
        last = np.array(self.grid.shape) - 1
        inside = ((cells >= 0) & (cells <= last)).all(axis=-1)
        cells = np.where(inside[..., None], cells, 0)
        whole = np.minimum(cells.astype(int), last - 1)
        (row, column), (down, right) = np.moveaxis(whole, -1, 0), np.moveaxis(cells - whole, -1, 0)
        upper, lower = (
            self.grid[each, column] * (1 - right) + self.grid[each, column + 1] * right
            for each in (row, row + 1)
        )
        return np.where(inside, upper * (1 - down) + lower * down, np.nan)

    def meet(self, place: Array, altitude: float, rays: Array) -> tuple[Array, Array]:
        """How far each unit ray runs to the first ground, and how fast it closes on it there."""
        each = np.arange(len(rays))
        ranges = np.broadcast_to(STEPS, (len(rays), len(STEPS)))
        for _ in range(2):
            points = rays[:, None] * ranges[..., None]
            clearance = altitude - points[..., 2] - self.at(moved(place, points[..., :2]))
            # A void ends the search too: it may hide a ridge.
            hit = np.maximum(np.argmin(clearance > 0, axis=1), 1)
            near, far = ranges[each, hit - 1], ranges[each, hit]
            above, below = clearance[each, hit - 1], clearance[each, hit]
            ranges = near[:, None] + (far - near)[:, None] * FINE_STEPS
        closing = np.where((above > 0) & (below <= 0), above - below, np.nan) / (far - near)
        return near + above / closing, closing


def load_elevation(path: Path) -> Elevation:
    if not path.is_file():
        raise UserError(f"There is no elevation file at {path}. Check the path.")
    grid, corner, step = _read_hgt(path) if path.suffix.lower() == ".hgt" else _read_geotiff(path)
    grid = grid.astype(np.float32)
    grid[~((grid > LOWEST) & (grid < HIGHEST))] = np.nan
    return Elevation(grid, corner, step)


def _read_hgt(path: Path) -> tuple[Array, Array, Array]:
    name, size = re.search(r"([NS])(\d\d)([EW])(\d{3})", path.name.upper()), path.stat().st_size
    side = math.isqrt(size // 2)
    if not name or not 4 <= side**2 <= MAX_CELLS or 2 * side**2 != size:
        raise UserError(
            f"{path} is not a whole SRTM tile. Unzip it, and keep its name, such as N46E008.hgt."
        )
    south = int(name[2]) * (1 if name[1] == "N" else -1)
    west = int(name[4]) * (1 if name[3] == "E" else -1)
    grid = np.fromfile(path, ">i2").reshape(side, side)
    return grid, np.array([south + 1.0, west]), np.array([-1, 1]) / (side - 1)


def _read_geotiff(path: Path) -> tuple[Array, Array, Array]:
    from PIL import Image

    try:
        with Image.open(path, formats=["TIFF"]) as image:
            tags = image.tag_v2  # type: ignore[attr-defined]
            keys = dict(zip(tags[GEO_KEYS][4::4], tags[GEO_KEYS][7::4], strict=True))
            if keys[MODEL_KEY] != GEOGRAPHIC or len(image.getbands()) > 1 or min(image.size) < 2:
                raise ValueError
            if image.width * image.height > MAX_CELLS:
                raise Image.DecompressionBombError
            step = np.array([-tags[PIXEL_SCALE][1], tags[PIXEL_SCALE][0]])
            column, row, _, longitude, latitude = tags[TIE_POINT][:5]
            half = 0 if keys.get(RASTER_KEY) == PIXEL_IS_POINT else 0.5
            corner = (latitude, longitude) + (half - np.array([row, column])) * step
            return np.asarray(image), corner, step
    except Image.DecompressionBombError:
        raise UserError(f"{path} has over {MAX_CELLS:,} cells. Crop it to the area.") from None
    except (OSError, KeyError, ValueError, TypeError, IndexError):
        raise UserError(
            f"{path} is neither an SRTM .hgt tile nor a one-band GeoTIFF in latitude and "
            "longitude. Convert it with: gdalwarp -t_srs EPSG:4326"
        ) from None
