"""Watching the flight loop from another thread, and ending the process when the loop cannot.

Python runs signal handlers on the main thread only, and not while that is stuck in native code.
So signals are read here, from the wake-up socket.
"""

import ctypes
import math
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NoReturn

from edge.service import pause
from edge.service.notify import notify
from edge.service.surroundings import Surroundings
from edge.stopping import SIGNALS, Stop, stop_on_signals

if TYPE_CHECKING:
    from edge.flight import Flight

TICK_SECONDS, FEED_SECONDS = 0.1, 0.5
STUCK_SECONDS, LAST_SECONDS = 0.5, 1.6  # from a signal
FAILING_SECONDS = 5.0  # to tell the ground and close the log
TRIM_SECONDS = 10.0


class Supervisor(ExitStack):
    """Enter it first, and what must be closed even if the loop hangs in `parts()`."""

    def __enter__(self) -> "Supervisor":
        self._flight: Flight | None = None
        self._parts, self._ending = ExitStack(), threading.Lock()
        self._signalled = self._exit_at = math.inf
        self._status = 0
        self.stop: Stop = self.enter_context(stop_on_signals(None))
        self._signals, wake = map(self.enter_context, socket.socketpair())
        wake.setblocking(False)
        thread = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(wake.close)
        self.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake.fileno()))
        return self

    @contextmanager
    def parts(self) -> Iterator[ExitStack]:
        try:
            yield self._parts
        finally:
            if self._flight and self._flight.onboard.failure:
                self._exit_within(FAILING_SECONDS, 1)  # a broken GPU may hang on closing
            notify("STOPPING=1")
            self._ending.acquire()  # for good, if the other thread is ending the process
            self._parts.close()

    def watch(self, flight: "Flight") -> None:
        self._flight = flight
        notify("READY=1")

    def _watch(self) -> None:
        last, surroundings = time.monotonic(), Surroundings()
        turns, still, fed, trimmed = 0, 0.0, -math.inf, last
        while self._hear_signals():
            now, flight = time.monotonic(), self._flight
            # Time for which the whole process stood still, as after Ctrl-Z, is no hang.
            still, last = still + min(now - last, FEED_SECONDS), now
            if now > self._exit_at:
                self._exit()
            if now > self._signalled + STUCK_SECONDS:
                self._abandon()
            if not flight or self._ending.locked():
                still = 0
                continue
            if turns != flight.turns:
                turns, still = flight.turns, 0
                if now - fed >= FEED_SECONDS and flight.publisher.is_alive:
                    fed = now
                    notify("WATCHDOG=1")
            elif still > flight.patience:
                flight.fail(f"hung for {flight.patience:.0f} s, exiting")
                self._exit_within(FAILING_SECONDS, 1)
                self._abandon()
            _pause_for_a_bench(flight, now)
            surroundings.report(flight.events, now)
            if now - trimmed > TRIM_SECONDS:
                trimmed = now
                _give_back_memory()

    def _hear_signals(self) -> bool:
        """False once the command has ended."""
        if not select.select([self._signals], [], [], TICK_SECONDS)[0]:
            return True
        numbers = self._signals.recv(64)
        if set(numbers) & set(SIGNALS):
            self._signalled = min(self._signalled, time.monotonic())
            self._exit_within(LAST_SECONDS, 0)
            self.stop.ask()
            if self._flight:
                self._flight.publisher.wind_down()
        return bool(numbers)

    def _exit_within(self, seconds: float, status: int) -> None:
        self._exit_at = min(self._exit_at, time.monotonic() + seconds)
        self._status = max(self._status, status)

    def _abandon(self) -> None:
        """Close the parts in the loop's place, unless it is doing so itself."""

        def close() -> None:
            try:
                notify("STOPPING=1")
                self._parts.close()
            finally:
                self._exit()

        if self._ending.acquire(blocking=False):
            threading.Thread(target=close, name="ending", daemon=True).start()

    def _exit(self) -> NoReturn:
        os._exit(self._status)  # the camera's process is set to die with this one


def _pause_for_a_bench(flight: "Flight", now: float) -> None:
    flight.is_paused = flight.onboard.contact.armed(now) is False and pause.is_pause_wanted()
    if flight.is_paused:
        flight.events.report(pause.PART, "detection paused. It resumes on arming.")
    else:
        flight.events.recover(pause.PART, "detecting again")


def _give_back_memory() -> None:
    """glibc would keep what one crowded frame needed, and a Jetson's GPU shares that memory."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
