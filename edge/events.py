"""Faults and recoveries in flight, for the console, the ground and the flight log."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Event(NamedTuple):
    time: float  # on the monotonic clock
    part: str  # camera, link, detector, recorder and so on
    text: str
    is_fault: bool  # false for a recovery


class Events:
    """Any thread may report. Listeners run on that thread, so they must not wait."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Event], None]] = []

    def report(self, part: str, text: str, is_fault: bool = True) -> None:
        event = Event(time.monotonic(), part, text, is_fault)
        for listener in self.listeners:
            listener(event)
