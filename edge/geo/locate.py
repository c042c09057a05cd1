"""Meeting a frame's rays with the ground, and saying how wrong the result may be."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.arrays import Array
from edge.errors import UserError
from edge.geo.earth import moved, offsets
from edge.geo.elevation import Elevation, load_elevation
from edge.geo.lens import Lens, load_calibration
from edge.geo.pose import HeightSource, Lack, Pose
from edge.profile import CameraSettings, GeoSettings

MIN_DEPRESSION = math.sin(math.radians(10))
MIN_HEIGHT = 2.0
MAX_ERROR = 500.0
SIGMAS = 2.35  # a circle of this many holds 94% of a round normal spread
# Standard deviations in metres, with a share for the object's own height.
HEIGHT_ERRORS = {
    HeightSource.RANGEFINDER: 1.0,
    HeightSource.HOME: 2.0,
    HeightSource.ELEVATION: 3.0,
    HeightSource.TERRAIN: 3.0,
}
PREFERENCE = (
    HeightSource.ELEVATION,
    HeightSource.RANGEFINDER,
    HeightSource.TERRAIN,
    HeightSource.HOME,
)
EDGE_POINTS = 12


class Fixes(NamedTuple):
    """One row a pixel, all NaN where there is no position."""

    places: Array
    altitudes: Array
    errors: Array  # the radius, in metres
    metres_per_pixel: Array

    @classmethod
    def unknown(cls, count: int) -> "Fixes":
        return cls(np.full((count, 2), np.nan), *np.full((3, count), np.nan))


@dataclass(frozen=True, eq=False)
class View:
    """One frame's geometry."""

    pose: Pose
    lens: Lens
    shape: tuple[int, ...]
    height: float
    source: HeightSource
    elevation: Elevation | None
    settings: GeoSettings

    def locate(self, pixels: Array) -> Fixes:
        rays = self.lens.rays(pixels, self.shape)
        lengths = np.linalg.norm(rays, axis=1)
        rays = rays @ self.pose.camera.T / lengths[:, None]
        rays[~(rays[:, 2] > MIN_DEPRESSION)] = np.nan
        if self.elevation:
            altitude = float(self.elevation.at(self.pose.place)) + self.height
            ranges, closing = self.elevation.meet(self.pose.place, altitude, rays)
        else:
            ranges, closing = self.height / rays[:, 2], rays[:, 2]
        errors = self._errors(rays, ranges, closing)
        ranges = np.where(errors < MAX_ERROR, ranges, np.nan)
        reach = rays * ranges[:, None]
        return Fixes(
            moved(self.pose.place, reach[:, :2]),
            self.pose.altitude - reach[:, 2],
            np.where(np.isnan(ranges), np.nan, errors),
            ranges / lengths / (self.lens.focal[0] * self.shape[1]),
        )

    def _errors(self, rays: Array, ranges: Array, closing: Array) -> Array:
        settings, pose = self.settings, self.pose
        level = np.hypot(rays[:, 0], rays[:, 1])
        run = level / closing  # metres along the ground for each metre of error in height
        tilt = math.hypot(math.radians(settings.attitude_error_deg), pose.timing_radians)
        drift = math.hypot(max(settings.gps_error_m, pose.gps_error), pose.timing_metres)
        along = (tilt * ranges / closing) ** 2 + (HEIGHT_ERRORS[self.source] * run) ** 2
        across = (tilt * ranges) ** 2
        across += (math.radians(settings.heading_error_deg) * ranges * level) ** 2
        sensors = SIGMAS**2 * (drift**2 + (along + across) / 2)
        if self.elevation:
            return np.sqrt(sensors)
        # The ground's height is known at one spot, and may slope away from there.
        span = ranges * level
        if self.source == HeightSource.HOME and pose.home is None:
            span = np.full_like(span, 1e6)
        elif self.source == HeightSource.HOME and pose.home is not None:
            from_home = rays[:, :2] * ranges[:, None] - offsets(pose.place, pose.home)
            span = np.linalg.norm(from_home, axis=1)
        # Downhill is the worst case, since the ground keeps falling while the ray runs on.
        slope = math.tan(math.radians(settings.slope_deg))
        relief = np.minimum(span * slope / np.maximum(1 - slope * run, 1e-3), settings.relief_m)
        return np.sqrt(sensors + (relief * run) ** 2)

    def footprint(self, coarsest: float) -> Array | None:
        """The corners of the ground that is seen at `coarsest` metres a pixel or better."""
        height, width = self.shape[:2]
        rows = np.linspace(0, height, EDGE_POINTS)
        fixes = self.locate(np.array([(x, y) for x in (0, width) for y in rows]))
        left, right = (
            places[sharp]
            for places, sharp in zip(
                np.split(fixes.places, 2),
                np.split(fixes.metres_per_pixel <= coarsest, 2),
                strict=True,
            )
        )
        if min(len(left), len(right)) < 2:
            return None
        return np.array([left[0], right[0], right[-1], left[-1]])


class Locator:
    def __init__(self, camera: CameraSettings, settings: GeoSettings) -> None:
        self._settings, self._has_fitted = settings, False
        self._lens = Lens.from_hfov(camera.hfov) if camera.hfov else None
        if camera.calibration and not camera.hfov:
            self._lens = load_calibration(Path(camera.calibration))
        self._elevation = load_elevation(Path(settings.elevation)) if settings.elevation else None

    def view(self, pose: Pose | Lack, shape: tuple[int, ...]) -> View | Lack:
        try:
            if self._lens:
                self._lens.check(shape)
        except UserError:
            # A mistake with the first frame. Later, the camera has changed its mode in the air.
            if not self._has_fitted:
                raise
            return Lack.LENS
        self._has_fitted = True
        if isinstance(pose, Lack):
            return pose
        lens = self._lens and self._lens.zoomed(pose.zoom)
        if pose.hfov:
            reported = Lens.from_hfov(pose.hfov)
            # A calibration holds for its own focal length only.
            if not lens or abs(reported.focal[0] / lens.focal[0] - 1) > 0.05:
                lens = reported
        if not lens:
            return Lack.LENS
        heights = pose.heights | self._height_from_file(pose)
        wanted = self._settings.height
        usable = (s for s in PREFERENCE if s in heights and wanted in ("auto", s.name.lower()))
        if (source := next(usable, None)) is None:
            return Lack.HEIGHT
        if heights[source] < MIN_HEIGHT:
            return Lack.ALTITUDE
        elevation = self._elevation if source == HeightSource.ELEVATION else None
        return View(pose, lens, shape, heights[source], source, elevation, self._settings)

    def _height_from_file(self, pose: Pose) -> dict[HeightSource, float]:
        if not self._elevation or math.isnan(ground := float(self._elevation.at(pose.place))):
            return {}
        altitude = pose.altitude
        # Counting from the take-off point cancels the offset between the GPS and the file.
        if pose.home is not None and HeightSource.HOME in pose.heights:
            anchored = float(self._elevation.at(pose.home)) + pose.heights[HeightSource.HOME]
            altitude = altitude if math.isnan(anchored) else anchored
        return {HeightSource.ELEVATION: altitude - ground}
