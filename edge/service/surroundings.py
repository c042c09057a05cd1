"""What happens to the board itself, which only needs telling: its clock jumps, or it runs hot."""

import math
import time
from pathlib import Path

from edge import board
from edge.events import Events

CLOCK_JUMP_SECONDS = 2.0
HEAT_SECONDS, COOL_SECONDS = 2.0, 20.0  # between looks; and unthrottled, before it counts as cool


class Surroundings:
    def __init__(self, root: Path = board.ROOT) -> None:
        self._root, self._offset = root, time.time() - time.monotonic()
        self._looked_at = self._hot_at = -math.inf

    def report(self, events: Events, now: float) -> None:
        before, self._offset = self._offset, time.time() - time.monotonic()
        if abs(jump := self._offset - before) > CLOCK_JUMP_SECONDS:
            events.report("clock", f"jumped {jump:+.0f} s", is_fault=False)
        if now - self._looked_at < HEAT_SECONDS:
            return
        self._looked_at = now
        if board.throttling(self._root):
            self._hot_at = now
            events.report("board", "throttled by heat. Check the fan and the airflow.")
        elif now - self._hot_at > COOL_SECONDS:
            events.recover("board", "cool again")
