"""Where each frame's time goes."""

import time

STAGES = (
    "capture",  # from the frame's arrival until the loop takes it
    "preprocessing",
    "upload",
    "engine",
    "decoding",
    "voting",
    "tracking",
    "geolocation",
    "publishing",
)


class Laps:
    """A stopwatch that books each stretch of time to a stage. Views and models add up."""

    def __init__(self) -> None:
        self.restart(time.monotonic())

    def restart(self, since: float) -> None:
        self.seconds: dict[str, float] = {}
        self._last = since

    def mark(self, stage: str) -> None:
        """The time since the last mark was spent on `stage`."""
        now = time.monotonic()
        self.add(stage, now - self._last)
        self._last = now

    def skip(self) -> None:
        """The time since the last mark was a wait for work that is timed in another way."""
        self._last = time.monotonic()

    def add(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds
