"""The autopilot's clock, as an offset from ours."""

import math
from collections import deque

MEMORY_SECONDS = 60.0
UNSYNCED_ERROR = 0.05  # seconds: without TIMESYNC, the link's own delay is unknown
MAX_ROUND_TRIP = 1.0


class RemoteClock:
    def __init__(self) -> None:
        self._trips: deque[tuple[float, float, float]] = deque()  # when, round trip, offset
        self._arrivals: deque[tuple[float, float]] = deque()  # when, offset; offsets fall

    @property
    def trips(self) -> int:
        return len(self._trips)

    def hear_reply(self, asked: float, remote: float, now: float) -> None:
        trip, offset = now - asked, remote - (asked + now) / 2
        if 0 <= trip <= MAX_ROUND_TRIP:
            # Those that this one contradicts are from before a jump of the remote clock.
            self._trips = deque(
                each
                for each in self._trips
                if now - each[0] < MEMORY_SECONDS and abs(each[2] - offset) < each[1] + trip + 0.01
            )
            self._trips.append((now, trip, offset))

    def hear_stamp(self, remote: float, now: float) -> None:
        """The message that took least time on its way gives the largest offset."""
        arrivals = self._arrivals
        while arrivals and arrivals[-1][1] <= remote - now:
            arrivals.pop()
        arrivals.append((now, remote - now))
        while now - arrivals[0][0] > MEMORY_SECONDS:
            arrivals.popleft()

    def to_remote(self, local: float) -> tuple[float, float]:
        """That moment on the remote clock, and the doubt about it."""
        fresh = [each for each in self._trips if local - each[0] < MEMORY_SECONDS]
        if fresh:
            _, trip, offset = min(fresh, key=lambda each: each[1])
            return local + offset, trip / 4
        return local + (self._arrivals[0][1] if self._arrivals else math.nan), UNSYNCED_ERROR
