"""What every kind of byte link can do."""

import select
import socket
from abc import ABC, abstractmethod
from typing import Any


class Transport(ABC):
    alarm: socket.socket | None = None  # while this is readable, `read` does not wait

    def _is_readable(self, source: Any, timeout: float) -> bool:
        return source in select.select([source, *filter(None, [self.alarm])], [], [], timeout)[0]

    @property
    def fault(self) -> str:
        """What is known to be wrong with it now, if anything."""
        return ""

    @abstractmethod
    def read(self, timeout: float) -> bytes:
        """What has arrived, waiting at most `timeout` for some."""

    @abstractmethod
    def write(self, frame: bytes) -> bool:
        """Send a frame, or drop it and return False if the link cannot take it now."""

    @abstractmethod
    def close(self) -> None: ...
