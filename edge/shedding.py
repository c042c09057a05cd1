"""Holding each frame to a deadline by using fewer views, and taking them up again later."""

import math
from collections import deque
from statistics import median

from edge.events import Events

FRAMES = 5  # judged together, so that one slow frame sheds nothing
CALM_SECONDS, LONGEST_CALM = 2.0, 60.0  # with room to spare, before views come back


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
        room = math.floor((self._deadline - latency) / max(per_view, 1e-6))  # in views
        fitting = min(max(self.views + room, 1), self._all)
        if fitting < self.views:
            # If that undoes a rise, the next rise waits longer.
            was_hasty = now - self._raised_at < LONGEST_CALM
            self._calm = min(self._calm * 2, LONGEST_CALM) if was_hasty else CALM_SECONDS
            self._use(fitting, now)
        elif room < 0:
            limit, self._tight_at = f"{self._deadline * 1000:g} ms", now
            self._events.report("deadline", f"frames take over {limit}. Check power and cooling.")
        elif fitting == self.views < self._all:
            self._tight_at = now
        elif now - self._tight_at >= self._calm:
            if fitting > self.views:
                self._raised_at = now
                self._use(fitting, now)
            else:
                self._events.recover("deadline", "held" + " with all views" * (self._all > 1))
        return self.views

    def _use(self, views: int, now: float) -> None:
        self.views, self._tight_at = views, now
        self._recent.clear()
        if views < self._all:
            self._events.report("deadline", f"using {views} of {self._all} views")
