"""What the detector is doing, as the link's thread can tell from the results that it gets."""

import math
from collections import deque

from edge.events import Events
from edge.geo.pose import Lack
from edge.mavlink.packets import Status
from edge.survey import Sight

SILENT_SECONDS = 2.0
STARTING_SECONDS = 20.0


class Health:
    def __init__(self, now: float, events: Events | None = None) -> None:
        self._events = events or Events()
        self.sight: Sight | None = None
        self._started = self._polled = now
        self._arrived = self._bright = -math.inf
        self._arrivals: deque[float] = deque(maxlen=16)

    def note(self, sight: Sight | None, now: float) -> None:
        """From the flight loop: a frame's result, or None if the camera gave nothing."""
        self._polled = now
        if sight:
            self._arrivals.append(now)
            self._bright = self._bright if sight.black else now
            self._arrived, self.sight = now, sight

    def state(self, now: float) -> str:
        if "detector" in self._events.faults:
            return "stalled"
        if self.sight is None and "camera" in self._events.faults:
            return "no frames"
        if self.sight is None and now - self._started < STARTING_SECONDS:
            return "starting"
        if now - self._arrived > SILENT_SECONDS:
            return "no frames" if now - self._polled < SILENT_SECONDS else "stalled"
        return "black picture" if now - self._bright > SILENT_SECONDS else "detecting"

    def status(self, now: float, total: int) -> Status:
        state, sight, arrivals = self.state(now), self.sight, self._arrivals.copy()
        if not sight or state not in ("detecting", "black picture"):
            return Status(state, Lack.NOTHING, total=total)
        fps = round((len(arrivals) - 1) / max(arrivals[-1] - arrivals[0], 1e-3))
        status = Status(state, sight.lack, sight.too_high, fps, len(sight.ids), total)
        if isinstance(view := sight.view, Lack):
            return status
        corners = None if sight.black else view.footprint(sight.coarsest)
        return status._replace(
            place=tuple(view.pose.place.tolist()),
            height=view.height,
            heading=math.degrees(view.pose.heading),
            footprint=None if corners is None else tuple(map(tuple, corners.tolist())),
        )
