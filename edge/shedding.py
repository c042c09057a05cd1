"""Holding each frame to a deadline by using fewer views, and taking them up again later."""

import math
from collections import deque
from statistics import median

from edge.events import Events

FRAMES = 5  # judged together, so that one slow frame sheds nothing
HEADROOM = 0.85  # of the deadline: a view comes back only if the frame would fit this
CALM_SECONDS, LONGEST_CALM = 2.0, 60.0


class Shedder:
    def __init__(self, deadline: float, views: int, events: Events) -> None:
        self.views = self._all = views
        self._deadline, self._events = deadline, events
        self._recent: deque[tuple[float, float]] = deque(maxlen=FRAMES)
        self._calm = CALM_SECONDS
        self._tight_at = self._raised_at = -math.inf

    def note(self, latency: float, detecting: float, now: float) -> int:
        """The views for the next frame, given this one's seconds in all and in the detector."""
        self._recent.append((latency, detecting / self.views))
        if len(self._recent) < FRAMES:
            return self.views
        latency, per_view = map(median, zip(*self._recent, strict=True))
        room = (self._deadline * HEADROOM - latency) / max(per_view, 1e-6)
        if latency > self._deadline:
            if self.views > 1 and now - self._raised_at < self._calm:
                # Views differ in cost, so that rise was misjudged. The next one waits longer.
                self._calm = min(self._calm * 2, LONGEST_CALM)
            self._change(max(self.views + math.floor(room), 1), now)
        elif room < (self.views < self._all):
            self._tight_at = now
        elif now - self._tight_at >= self._calm:
            if self.views < self._all:
                self._raised_at = now
                self._change(min(self.views + math.floor(room), self._all), now)
            else:
                self._calm = CALM_SECONDS
                self._events.recover("deadline", "held" + " with all views" * (self._all > 1))
        return self.views

    def _change(self, views: int, now: float) -> None:
        self._tight_at = now
        if views == self.views:
            limit = f"{self._deadline * 1000:g} ms"
            self._events.report("deadline", f"frames take over {limit}. Check power and cooling.")
        elif views < self._all:
            self._events.report("deadline", f"using {views} of {self._all} views")
        if views != self.views:
            self.views = views
            self._recent.clear()
