"""STATUSTEXT, the one thing that QGroundControl and Mission Planner both show."""

import math

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from edge.arrays import Array
from edge.errors import UserError, suggest
from edge.geo.earth import distances
from edge.labels import map_labels
from edge.mavlink.framing import Message
from edge.mavlink.packets import Status
from edge.profile import AlertSettings
from edge.tracking.atlas import CAPACITY, Atlas

TEXT_BYTES = 50
HEALTH_SECONDS = 3.0
TOO_HIGH_SECONDS = 60.0
BLINDNESS = ("no frames", "black picture", "stalled")


def status_text(severity: int, text: str) -> Message:
    return mavlink.MAVLink_statustext_message(severity, text.encode("ascii", "replace"))


class FindAlerts:
    """One alert an object. Those that come up between two alerts share the next."""

    def __init__(self, settings: AlertSettings, atlas: Atlas) -> None:
        self._settings, self._atlas = settings, atlas
        self._chosen = _chosen_kinds(settings.classes, atlas)
        self._run, self._told = atlas.run, np.zeros(CAPACITY, bool)
        self._last = -math.inf

    def due(self, now: float, launch: Array | None) -> Message | None:
        if now - self._last < self._settings.every_s:
            return None
        with self._atlas.lock:
            if self._run != self._atlas.run:
                self._run, self._told[:] = self._atlas.run, False
            known = self._atlas.known
            told = self._told[1 : len(known) + 1]
            rows = np.flatnonzero(~told & self._chosen[known["kind"]] & ~np.isnan(known["error"]))
            finds = known.take(rows)
        told[rows] = True
        if launch is not None:
            radius = self._settings.launch_radius_m
            away = distances(launch, finds["place"]) >= radius + np.minimum(finds["error"], radius)
            rows, finds = rows[away], finds[away]
        if not len(rows):
            return None
        self._last = now
        best = (finds["score"] + self._atlas.kinds.is_person[finds["kind"]]).argmax()
        latitude, longitude = finds["place"][best]
        rest = f" {rows[best] + 1} at {latitude:.5f},{longitude:.5f}"
        rest += f" +{len(rows) - 1} more" if len(rows) > 1 else f" +-{finds['error'][best]:.0f}m"
        name = self._atlas.kinds.names[finds["kind"][best]].capitalize()
        return status_text(mavlink.MAV_SEVERITY_WARNING, name[: TEXT_BYTES - len(rest)] + rest)


def _chosen_kinds(classes: str | tuple[str, ...] | None, atlas: Atlas) -> Array:
    kinds = atlas.kinds
    if classes is None:
        return kinds.is_person
    listed = classes.split(",") if isinstance(classes, str) else classes
    names = [name.strip() for name in listed if name.strip().lower() not in ("", "none")]
    places = map_labels(names, kinds.names)
    if -1 in places:
        unknown = names[places.index(-1)]
        raise UserError(
            f"The model has no class '{unknown}' to alert on. {suggest(unknown, kinds.names)}"
        )
    return np.isin(np.arange(len(kinds.names)), places)


class HealthAlerts:
    """Says when the detector can see, and when it cannot."""

    def __init__(self) -> None:
        self._said = "starting"
        self._has_seen = self._was_too_high = False
        self._last = self._last_too_high = -math.inf

    def due(self, now: float, status: Status) -> Message | None:
        if now - self._last < HEALTH_SECONDS:
            return None
        severity, text = mavlink.MAV_SEVERITY_NOTICE, ""
        if status.state != self._said and status.state == "detecting":
            text, self._has_seen = "recovered" if self._has_seen else "ready", True
        elif status.state != self._said and status.state in BLINDNESS:
            severity, text = mavlink.MAV_SEVERITY_ERROR, f"blind: {status.state}"
        elif not status.too_high:
            self._was_too_high = False
        elif not self._was_too_high and now - self._last_too_high >= TOO_HIGH_SECONDS:
            severity, text = mavlink.MAV_SEVERITY_WARNING, "too high to see a person"
            self._was_too_high, self._last_too_high = True, now
        if not text:
            return None
        self._said, self._last = status.state, now
        return status_text(severity, f"Skyspot {text}")
