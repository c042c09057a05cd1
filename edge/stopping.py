"""Ending a long-running command cleanly."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stop:
    """Due once `duration` has passed, or once anything asks."""

    def __init__(self, duration: float | None = None) -> None:
        self._deadline = float("inf") if duration is None else time.monotonic() + duration

    def ask(self, *_: object) -> None:
        self._deadline = -float("inf")

    def is_due(self) -> bool:
        return time.monotonic() >= self._deadline


@contextmanager
def stop_on_signals(duration: float | None) -> Iterator[Stop]:
    stop = Stop(duration)
    before = {number: signal.signal(number, stop.ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
