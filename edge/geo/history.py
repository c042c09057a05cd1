"""A few seconds of one measurement, to be read at any moment."""

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from edge.arrays import Array

SAMPLES = 512
MAX_GAP_SECONDS = 1.2
MAX_AHEAD_SECONDS = 0.5


class Reading(NamedTuple):
    value: Array
    rate: Array  # a second
    slack: float  # times an acceleration, this is the error of the straight line


class History:
    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=SAMPLES)
        self._values: deque[Array] = deque(maxlen=SAMPLES)

    @property
    def latest(self) -> Array | None:
        return self._values[-1] if self._values else None

    def add(self, time: float, value: Array) -> None:
        # Samples that arrive in a bunch would give a wild rate.
        if not self._times or time > self._times[-1] + 0.004:
            self._times.append(time)
            self._values.append(value)

    def add_rotation(self, time: float, rotation: Array) -> None:
        """q and -q are one rotation. Interpolation needs the one nearer to the last."""
        flip = self.latest is not None and self.latest @ rotation < 0
        self.add(time, -rotation if flip else rotation)

    def at(self, time: float) -> Reading | None:
        """None unless samples lie close on both sides, or the last two lie just before."""
        times = self._times
        if len(times) < 2 or not times[0] <= time <= times[-1] + MAX_AHEAD_SECONDS:
            return None
        after = min(max(bisect_left(times, time), 1), len(times) - 1)
        start, end = times[after - 1], times[after]
        if end - start > MAX_GAP_SECONDS:
            return None
        rate = (self._values[after] - self._values[after - 1]) / (end - start)
        slack = abs((time - start) * (time - end)) / 2
        return Reading(self._values[after] + rate * (time - end), rate, slack)
