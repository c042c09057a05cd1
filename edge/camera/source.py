"""What all frame sources have in common."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from edge.arrays import Frame

SLOTS = 3  # one being read, one waiting and one being written


class Capture(NamedTuple):
    frame: Frame  # valid until the next one is asked for
    number: int  # counts dropped frames too
    time: float  # on the monotonic clock


class Source(Protocol):
    def newest(self, timeout: float) -> Capture | None:
        """A frame not given before, or None if none comes in time. Raises EOFError at the end."""

    def close(self) -> None: ...


# Fills the numbered slot and returns the frame, or returns None at the end.
Reader = Callable[[int], Frame | None]


class Ring:
    """Reads frames without pause on its own thread, and never into a slot that is in use."""

    def __init__(
        self,
        read: Reader,
        release: Callable[[], None] = lambda: None,
        stamp: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read, self._release, self._stamp = read, release, stamp
        self._changed = threading.Condition()
        self._waiting: tuple[int, Capture] | None = None
        self._end: BaseException | None = None
        self.held_slot: int | None = None
        self._thread = threading.Thread(target=self._fill, name="capture", daemon=True)

    def _fill(self) -> None:
        number = 0
        try:
            while self._end is None:
                with self._changed:
                    slot = min(
                        set(range(SLOTS)) - {self.held_slot, self._waiting and self._waiting[0]}
                    )
                if (frame := self._read(slot)) is None:
                    raise EOFError
                with self._changed:
                    self._waiting = slot, Capture(frame, number, self._stamp())
                    self._changed.notify()
                number += 1
        except Exception as error:
            with self._changed:
                self._end = error
                self._changed.notify()
        finally:
            self._release()

    def newest(self, timeout: float) -> Capture | None:
        if self._thread.ident is None:  # so that a file does not play while the model loads
            self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._end, timeout)
            if self._waiting:
                (self.held_slot, capture), self._waiting = self._waiting, None
                return capture
            if self._end:
                raise self._end
            return None

    def close(self) -> None:
        self._end = self._end or EOFError()
        if self._thread.ident is None:
            self._release()
        else:
            self._thread.join(1.5)


class Pace:
    """Holds a recording to its own frame rate."""

    def __init__(self, rate: float) -> None:
        self._period = 1 / rate
        self._due: float | None = None

    def wait(self) -> None:
        now = time.monotonic()
        self._due = now if self._due is None else self._due + self._period
        time.sleep(max(self._due - now, 0))
