"""Faults and recoveries in flight, for the console, the ground and the flight log."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple


class Event(NamedTuple):
    time: float  # on the monotonic clock
    part: str  # camera, link, detector, recorder and so on
    text: str
    is_fault: bool  # false for a recovery, or a notice

    @property
    def summary(self) -> str:
        """The first sentence, which is all that the radio carries."""
        return self.text.partition(". ")[0].removesuffix(".")


class Events:
    """Any thread may report. Listeners run on that thread, so they must not wait."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Event], None]] = []
        self.faults: dict[str, Event] = {}  # those that stand, by part; replaced, never changed
        self._lock = threading.RLock()

    def listen(self, listener: Callable[[Event], None]) -> None:
        """Hear the faults that stand, and then all that follows."""
        with self._lock:
            self.listeners.append(listener)
            for event in self.faults.values():
                listener(event)

    def report(self, part: str, text: str, is_fault: bool = True) -> None:
        """A fault stands until its part's next event. Repeating it does nothing."""
        event = Event(time.monotonic(), part, text, is_fault)
        with self._lock:
            if is_fault and part in self.faults and self.faults[part].text == text:
                return
            others = {name: each for name, each in self.faults.items() if name != part}
            self.faults = others | {part: event} if is_fault else others
            listeners = list(self.listeners)
        for listener in listeners:
            listener(event)

    def recover(self, part: str, text: str) -> None:
        """Report a recovery, if that part has a fault."""
        if part in self.faults:
            self.report(part, text, is_fault=False)
