"""The one object that an operator has chosen in a ground station's video."""

import math

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.arrays import Array
from edge.boxes import iou
from edge.mavlink.framing import Message
from edge.survey import Sight
from edge.tracking.atlas import Atlas

MIN_RADIUS = 0.04  # of the picture's width: a finger on a tablet misses a small box
LOST_SECONDS = 2.0
IN_STATUS = 4


class Selection:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self.clear()

    def clear(self) -> None:
        self._run, self._id = 0, 0
        self._box = np.full(4, math.nan)

    @property
    def object_id(self) -> int:
        """0 for none."""
        return self._id if self._run == self._atlas.run else 0

    def choose_point(self, sight: Sight | None, x: float, y: float, radius: float) -> bool:
        if not sight:
            return False
        boxes, point = sight.found.xyxy, np.array([x, y]) * sight.shape[::-1]
        outside = np.maximum(np.maximum(boxes[:, :2] - point, point - boxes[:, 2:]), 0)
        near = np.hypot(*outside.T) <= np.fmax(radius, MIN_RADIUS) * sight.shape[1]
        off_centre = np.hypot(*((boxes[:, :2] + boxes[:, 2:]) / 2 - point).T)
        return self._choose(sight, near / (1 + np.hypot(*outside.T) + off_centre / 100))

    def choose_rectangle(self, sight: Sight | None, *edges: float) -> bool:
        if not sight:
            return False
        corners = np.sort(np.reshape(edges, (2, 2)), axis=0) * sight.shape[::-1]
        return self._choose(sight, iou(sight.found.xyxy, corners.ravel()))

    def _choose(self, sight: Sight, merits: Array) -> bool:
        if found := bool((merits > 0).any()):
            self._run, self._id = self._atlas.run, int(sight.ids[np.nanargmax(merits)])
            self.follow(sight)
        return found

    def follow(self, sight: Sight) -> None:
        for box in sight.found.xyxy[sight.ids == self.object_id]:
            self._box = (box / np.tile(sight.shape[::-1], 2)).clip(0, 1)

    def _look(self, now: float) -> tuple[int, Array]:
        with self._atlas.lock:
            row = self._atlas.objects[self.object_id].copy()
        if not self.object_id:
            return mavlink.CAMERA_TRACKING_STATUS_FLAGS_IDLE, row
        if now - row["last"] > LOST_SECONDS:
            return mavlink.CAMERA_TRACKING_STATUS_FLAGS_ERROR, row
        return mavlink.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE, row

    def image_status(self, _: Sight | None, now: float) -> Message:
        status, _row = self._look(now)
        active = status == mavlink.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE
        mode = mavlink.CAMERA_TRACKING_MODE_RECTANGLE * active
        box = self._box.tolist() if active else [math.nan] * 4
        return mavlink.MAVLink_camera_tracking_image_status_message(
            status, mode, IN_STATUS * active, *[math.nan] * 3, *box
        )

    def geo_status(self, _: Sight | None, now: float) -> Message:
        """A lost object keeps its last position, under the error flag."""
        status, row = self._look(now)
        if self.object_id and math.isfinite(row["error"]):
            north, east = (round(each * 1e7) for each in row["place"].tolist())
            known = north, east, float(row["altitude"]), float(row["error"])
        else:
            status = mavlink.CAMERA_TRACKING_STATUS_FLAGS_ERROR * bool(self.object_id)
            known = 0, 0, math.nan, math.nan
        return mavlink.MAVLink_camera_tracking_geo_status_message(status, *known, *[math.nan] * 8)
