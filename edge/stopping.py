"""Ending a long-running command cleanly."""

import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM


class Stop:
    """Due once `duration` has passed, or once anything asks."""

    def __init__(self, duration: float | None = None) -> None:
        self.is_asked = False
        self.after(duration)

    def after(self, duration: float | None) -> None:
        self._deadline = float("inf") if duration is None else time.monotonic() + duration

    def ask(self, *_: object) -> None:
        self.is_asked = True

    def is_due(self) -> bool:
        return self.is_asked or time.monotonic() >= self._deadline


@contextmanager
def stop_on_signals(duration: float | None) -> Iterator[Stop]:
    stop = Stop(duration)
    before = {number: signal.signal(number, stop.ask) for number in SIGNALS}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def beside(work: Callable[[Stop], None]) -> Iterator[None]:
    """Do `work` on another thread until the block ends."""
    stop = Stop()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(work, stop)
        try:
            yield
        finally:
            stop.ask()
        outcome.result()
